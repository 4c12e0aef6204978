"""Whether captions name the right things: the naming rate, and invented objects as CHAIR counts them.

CHAIR is from Rohrbach et al., "Object Hallucination in Image Captioning", 2018. The words for each object are
Limner's own, so its figures are not comparable with published ones.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from limner.english.words import FUNCTION_WORDS
from limner.metrics.measure import Measure

# COCO's 80 objects, between semicolons or lines: its own name, and then model-written others.
_OBJECTS = """
person, man, woman, boy, girl, child, kid, baby, toddler, lady, guy, adult, teenager, player, skier, surfer, \
snowboarder, skateboarder, rider, biker, cyclist, batter, catcher, umpire, chef, worker, officer, crowd
bicycle, bike; car, taxi, van, suv, sedan; motorcycle, motorbike, motor bike, dirt bike, scooter, moped
airplane, plane, jet, aircraft, airliner, jetliner; bus; train, locomotive, tram; truck, pickup
boat, ship, sailboat, canoe, kayak, ferry, yacht; traffic light, stop light, stoplight, traffic signal
fire hydrant, hydrant; stop sign; parking meter; bench
bird, duck, goose, seagull, gull, pigeon, parrot, owl, swan, eagle; cat, kitten, kitty; dog, puppy, pup
horse, pony, foal; sheep, lamb, ram; cow, cattle, bull, calf, ox; elephant; bear; zebra; giraffe
backpack; umbrella, parasol; handbag, purse; tie, necktie; suitcase, luggage; frisbee; skis, ski; snowboard
sports ball, ball; kite; baseball bat, bat; baseball glove, mitt; skateboard, skate board
surfboard, surf board; tennis racket, racket, racquet; bottle; wine glass; cup, mug; fork; knife; spoon; bowl
banana; apple; sandwich, burger, hamburger; orange; broccoli; carrot; hot dog, hotdog; pizza
donut, doughnut; cake, cupcake; chair, stool; couch, sofa; potted plant, houseplant; bed
dining table, table, desk; toilet, urinal; tv, television, monitor; laptop, computer; mouse
remote, remote control, controller; keyboard; cell phone, cellphone, phone, smartphone; microwave
oven, stove; toaster; sink; refrigerator, fridge; book; clock; vase; scissors
teddy bear, stuffed animal, stuffed bear; hair drier, hair dryer; toothbrush
"""
_IRREGULAR = {"person": "people", "child": "children", "mouse": "mice", "goose": "geese", "ox": "oxen"}


def names_any(text: str, names: Iterable[str]) -> bool:
    """Whether the text holds one of the names as whole words, singular or plural."""
    spaced = f" {_plain(text)} "
    return any(f" {form} " in spaced for name in names for form in _forms(_plain(name)))


def invented_objects(captions: Sequence[str], truths: Sequence[Sequence[str]]) -> dict[str, Measure]:
    """Measure the objects that a caption mentions and none of its `truths` does."""
    counts = []
    for caption, texts in zip(captions, truths, strict=True):
        mentioned = _objects_in(caption)
        counts.append((len(mentioned.difference(*map(_objects_in, texts))), len(mentioned)))
    return {
        "chair_i": Measure(np.array(counts, float), lambda sums: sums[..., 0] / np.maximum(sums[..., 1], 1)),
        "chair_s": Measure.mean_of([invented > 0 for invented, _ in counts]),
    }


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def _forms(name: str) -> set[str]:
    """Return a name with its likely plurals. A wrong one does no harm, since no text holds it."""
    before, space, last = name.rpartition(" ")
    plurals = [f"{last}s", f"{last}es", re.sub("y$", "ies", last), re.sub("fe?$", "ves", last)]
    plurals += [re.sub("man$", "men", last), _IRREGULAR.get(last, last)]
    return {name, *(before + space + plural for plural in plurals)}


_OBJECT_OF = {
    form: words[0]
    for words in (line.strip().split(", ") for line in re.split("[;\n]", _OBJECTS.strip()))
    for word in words
    for form in _forms(word)
}
# Longer names come first, so that a "hot dog" is not a dog, nor a "teddy bear" a bear.
_MENTION = re.compile(rf"\b({'|'.join(sorted(_OBJECT_OF, key=len, reverse=True))})\b")
# In "an orange cat" and "a baby elephant", the first word only describes the second.
_MODIFIER = re.compile(
    rf"\b(orange|baby|adult) (?!(?:{'|'.join(sorted(FUNCTION_WORDS))})\b)(?=\w+(?<!ing)\b)"
)


def _objects_in(text: str) -> set[str]:
    return {_OBJECT_OF[word] for word in _MENTION.findall(_MODIFIER.sub("", _plain(text)))}
