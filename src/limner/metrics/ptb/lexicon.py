"""The words and characters that Penn Treebank tokenisation treats specially."""

# Abbreviations keep their full stop, in any letter case unless they are spelled here with a capital.
# The closing ones are also split from a letter that follows directly ("etc.x").
CLOSING_ABBREVIATIONS = """
    jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri
    ala ariz Ark Az calif colo conn ct dak Del fla ga Ill ind kan kans ky La Mass md mich minn Miss mo mont
    neb nev okla Ore Pa penn tenn Tex va vt Wash wis wisc wyo
    assn bancorp bhd bros co corp cos inc intl ltd plc ppte ppty pte ptes pty ptys sys univ
    al bldg blvd ed.d esq est etc ext jr ph.d rd rt seq sq sr tel
"""
OTHER_ABBREVIATIONS = """
    adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det dr drs elec ens
    ft gen gov govs hon insp invt jos lieut lt maj messrs mfg mlle mme mr mrs ms msgr mt mtg natl pfc ph pres
    prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt supts treas vs wm a.k.a
"""
ABBREVIATIONS_BEFORE_A_NUMBER = "art ca fig figs no nos op pp prop"

# After a single letter, one of these shows that the full stop ended a sentence and marks no initial.
SENTENCE_OPENERS = """
    A About According Additionally After An As At But Earlier He Her Here However If In It Last Many More
    Mr. Ms. Now Once One Other Our She Since So Some Such That The Their Then There These They This We What
    When While Yet You
"""

FUSED_WORDS = {
    word: f"{word[:3]} {word[3:]}" for word in ("cannot", "gimme", "gonna", "gotta", "lemme", "wanna")
}
WORDS_WITH_AN_APOSTROPHE = "c'mon cont'd. e'er ev'ry li'l nat'l nor'easter s'mores"
# These extensions stay part of a file name even if the name starts with a digit.
FILE_TYPES = """
    bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php pl png ppt ps
    py sql tar txt wav x xml zip
"""

BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
RESPELLINGS = {
    **dict.fromkeys("\x80\xa4\u20a0\u20ac", "$"),
    **{"\xa2": "cents", "\xa3": "#"},
    **{"\xbc": "1/4", "\xbd": "1/2", "\xbe": "3/4", "\u2153": "1/3", "\u2154": "2/3"},
    **{"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": "''", "&apos;": "'", "&nbsp;": ""},
    **dict.fromkeys(["&md;", "&mdash;", "&ndash;", *"\x96\x97\u2013\u2014\u2015"], "--"),
    **BRACKETS,
}
QUOTES = {
    **dict.fromkeys("\x91\u2018\u201b\u2039", "`"),
    **dict.fromkeys("\x92\u2019\u203a", "'"),
    **dict.fromkeys("\x93\xab\u201c", "``"),
    **dict.fromkeys("\x94\xbb\u201d", "''"),
}

# These accents and vowel signs count as letters. The string goes inside a regex character class.
MARKS = (
    "\xad\u02c2-\u02c5\u02d2-\u02df\u02e5-\u036f\u0375\u0384\u0385\u03f6\u0483-\u0487\u055a-\u055f"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0615-\u061a\u064b-\u065e\u0670\u06d6-\u06ef"
    "\u06fa-\u06ff\u070f\u0711\u0730-\u074f\u07a6-\u07b1\u07eb-\u07f5\u0900-\u0903\u093c\u093e-\u094e"
    "\u0951-\u0955\u0962\u0963\u0981-\u0983\u09bc-\u09c4\u09c7\u09c8\u09cb-\u09cd\u09d7\u09e2\u09e3"
    "\u0a01-\u0a03\u0a3c\u0a3e-\u0a4f\u0a81-\u0a83\u0abc-\u0acf\u0b82\u0bbe-\u0bc2\u0bc6-\u0bc8"
    "\u0bca-\u0bcd\u0c01-\u0c03\u0c3e-\u0c56\u0d3e-\u0d44\u0d46-\u0d48\u0e30-\u0e3a\u0e47-\u0e4e"
    "\u0eb1-\u0ebc\u0ec8-\u0ecd"
)
# Each of these is a token by itself. A character that no rule knows, such as an emoji, is dropped.
SYMBOLS = (
    "!-/:-@[-`{-~\xa1\xa5-\xa9\xac\xae-\xb4\xb6-\xb9\xbf\xd7\xf7\u037e\u0387\u0589\u05be\u05c0\u05c3\u05c6"
    "\u05f3\u05f4\u0600-\u0603\u0606-\u060c\u0614\u061b\u061e\u061f\u066a\u066d\u06d4\u0700-\u070d"
    "\u07f6-\u07f8\u0964\u0965\u0e3f\u0e4f\u1fbd\u2016\u2017\u201a\u201e-\u2023\u2030-\u2038\u203b"
    "\u203e-\u2042\u2044\u20a4\u2100-\u214f\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb"
    "\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65\uffe0\uffe1\uffe5\uffe6"
)

# The official scorer removes these tokens. Brackets stay, because it looks for their names in capitals.
PUNCTUATION = frozenset(["", "'", "''", "`", "``", ".", "...", "?", "!", ",", ":", ";", "-", "--"])
