"""Tables of single changes to a sound file, with the verdict that each one must get."""
