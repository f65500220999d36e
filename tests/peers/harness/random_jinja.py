"""Seeded templates that use every construct of the engine on every kind of value."""

import re
from random import Random
from typing import Any

VARIABLES: dict[str, Any] = {
    "messages": [
        {"role": "system", "content": " Be brief.\n\nOK "},
        {"role": "user", "content": "Grüße, 世界 😀\u00a0<b>'q'\t\"r\"\x7f\u2003"},
    ],
    "s": "a,B, c",
    "n": 3,
    "x": 2.5,
    "xs": [3, 1, 2, 1],
    "ws": ["b", "A", "a", ""],
    "d": {"b": [1, {"c": None}], "a": True, "items": 1e-7, "Z": "z"},
}

# Each rule lists its forms, and in a form <E> stands for the rule E. A rule's first form is what
# it becomes once the template is deep enough.
RULES = {
    "A": "s ; n ; x ; xs ; ws ; d ; u ; v ; w ; messages ; messages[1].content ; ns.a ; tools ;"
    " 0 ; 1 ; 2 ; -1 ; 7 ; 0.1 ; 1e16 ; 1.0 ; none ; true ; False ; '' ; 'a' ; ',' ; ' ' ;"
    " 'role' ; '<&>' ; '\\n' ; \"it's\" ; '\\u00e9\\x41\\101\\q' ; '12' ; 'a' 'b' ; [] ; {} ; () ;"
    " range(3) ; loop.index ; loop.last ; loop.previtem ; loop.nextitem ; loop.revindex0 ;"
    " loop.length",
    "S": "s ; 'a' ; ',' ; ' ' ; '\\n' ; 'B, ' ; '' ; '{} {{}}' ; messages[<B>].content ;"
    " (<E>|string)",
    "B": "0 ; 1 ; -1",
    "I": "1 ; 0 ; -1 ; 2 ; -9 ; n ; none ; true ; (<E>|length)",
    "L": "xs ; ws ; messages ; s ; d ; d.items() ; d.values() ; range(<I>, <I>) ; [<E>, <E>] ;"
    " (<E>)",
    "O": "+ ; - ; * ; / ; // ; % ; ~ ; == ; != ; < ; <= ; > ; >= ; in ; not in ; and ; or ; **",
    "K": "role ; content ; a ; b ; items ; keys ; pop ; append ; count ; real ; title ; zz ; _z ;"
    " 0",
    "T": "defined ; undefined ; none ; string ; number ; integer ; float ; boolean ; mapping ;"
    " iterable ; sequence ; callable ; true ; false ; odd ; even ; divisibleby 2 ; sameas <A> ;"
    " eq(<E>) ; in(<E>) ; lt <A> ; ne(<E>)",
    "F": "length ; string ; safe ; trim ; trim(<S>) ; lower ; upper ; capitalize ; list ; first ;"
    " last ; int ; int(<A>) ; default(<E>) ; d(<E>, true) ; tojson ; tojson(indent=<I>) ;"
    " tojson(true, sort_keys=true) ; tojson(separators=(',', ':')) ; join ; join(<E>) ;"
    " join('-', '<K>') ; items|list ; dictsort ; dictsort(true, reverse=true) ; sort ; min ; max ;"
    " dictsort(by='value') ; sort(true) ; sort(attribute='<K>') ; unique|list ; reverse|list ;"
    " reverse ; replace(<S>, <E>) ; replace(<S>, <S>, <I>) ; indent ; indent(<I>, true, <A>) ;"
    " map('string')|list ; map(attribute='<K>')|list ; map(attribute='<K>', default=<A>)|join ;"
    " select|list ; reject('string')|list ; select('in', <E>) ; selectattr('<K>')|list ; title ;"
    " rejectattr('<K>', 'equalto', <A>)|list ; selectattr('role', '==', 'user')|first ; nofilter",
    "M": "strip() ; lstrip(<S>) ; rstrip(<S>) ; split() ; split(<S>) ; split(<S>, <I>) ; upper() ;"
    " split(maxsplit=<I>) ; startswith(<S>) ; endswith((<S>, <S>)) ; replace(<S>, <S>) ; lower() ;"
    " capitalize() ; join(<L>) ; format(<E>) ; get(<E>) ; keys()|list ; zfill(3)",
    "E": "<A> ; <A> ; <S> ; <L> ; <E> <O> <E> ; (<E> <O> <E>) ; <I> <O> <I> ; <S> <O> <S> ;"
    " not <E> ; <A> <O> <A> <O> <A> ; -<A> ; <E>|<F> ; <L>|<F> ; <S>|<F> ; <A>|<F>|<F> ;"
    " (<E> is <T>) ; (<E> is not <T>) ; (<E> if <E>) ; <E> if <E> else <E> ; <A>.<K> ;"
    " <A>['<K>'] ; <A>[<E>] ; <L>[<I>] ; <L>[<I>:<I>] ; <L>[::<I>] ; <S>[<I>:<I>:<I>] ; <S>.<M> ;"
    " <A>.<M> ; d.get('<K>', <E>) ; (<E>, <E>) ; (<E>,) ; {<A>: <E>, <A>: <E>} ; dict(a=<E>) ;"
    " m(<E>) ; m(q=<E>) ; m()",
    "V": "v ; w ; s ; n ; v, w",
    "W": " ;  ; - ; +",
    "_": "t ; \n ; ␣␣ ; \n␣\t ; t\n␣ ; \r\n ; \u00a0 ; { ; } ; \n\n",
    "P": "{{ <E> }} ; {{ <E> }} ; {{<W> <E> -}} ; <_> ; <_>{#<W> c <W>#}<_> ; <P><P> ; <P><_><P> ;"
    " <_>{%<W> if <E> <W>%}<_><P>{%<W> endif <W>%}<_> ; {% set <V> = <E> %}<P> ;"
    " {% if <E> %}<P>{% elif <E> %}<P>{% else %}<P>{% endif %} ; {% set ns.a = <E> %} ;"
    " {% for <V> in <L> %}<P><J><P>{% endfor %} ; {% for v in <L> %}<J>{% else %}<P>{% endfor %} ;"
    " {% for <V> in <L> if <E> %}<P>{{ v }}{% endfor %} ; {% set v %}<P>{% endset %}{{ v }} ;"
    " {% for v in xs if ns.a %}<P>{% set ns.a = v > 1 %}{% endfor %} ; <P>{% set <V> = <A> %}<P> ;"
    " {% filter <F> %}<P>{% endfilter %} ; {% generation %}<P>{% endgeneration %} ; {{ <A> }}",
    "J": " ;  ; {% if <E> %}{% break %}{% endif %} ; {% if <E> %}{% continue %}{% endif %}",
}
FORMS = {name: [form.strip(" ") for form in rule.split(" ;")] for name, rule in RULES.items()}
FRAME = "{% set ns = namespace(a=1) %}{% macro m(p, q=<A>) %}{{ p }}{{ q }}{{ n }}{% endmacro %}<P>"


def _expand(form: str, depth: int, random: Random) -> str:
    def choose(match: re.Match[str]) -> str:
        forms = FORMS[match[1]]
        is_leaf = depth <= 0 and any("<" in form for form in forms) and match[1] in "ELPS"
        return _expand(forms[0] if is_leaf else random.choice(forms), depth - 1, random)

    return re.sub("<([A-Z_])>", choose, form)


def template(seed: int) -> str:
    """One in eight has a slip: a character that is lost or doubled."""
    random = Random(seed)
    text = _expand(FRAME, random.randint(2, 5), random).replace("␣", " ")
    at = random.randrange(len(text))
    return text[:at] + text[at] * random.choice([0, 2] + 14 * [1]) + text[at + 1 :]
