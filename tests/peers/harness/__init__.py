"""Support for the peer tests: one module for each program or format that they drive."""
