"""Fits the word probe, by which `decoding.check` tells the words that a picture supports."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from limner.english.wording import split_words
from limner.english.words import DETERMINERS, LINKS, NEUTRAL, PEOPLE, POSTURES, RELATIONS, Role
from limner.errors import DataError
from limner.progress import track
from limner.training.copying import mean_direction
from limner.training.networks import Networks
from limner.training.samples import InputReader, Sample, evenly_spaced

_MOST_ITEMS = 100_000
_MOST_WORDS = 2500
_FEWEST_USES = 5  # counts items
_REFERENCES = 5  # With more captions to an item, any word would be likelier to be in one of them.
# A person, perhaps with a posture, and then a phrase. "Mixing in a bowl" places the food, and not the cook.
_SETTING = re.compile(
    rf"\b(?:{'|'.join(sorted(PEOPLE | NEUTRAL.keys()))})(?: is| are)?(?: (?:{'|'.join(sorted(POSTURES))}))?"
    r" ((?:in|on|at|with)(?: an?| the)?) (?!an? |the |his |her |their )(\w+?(?: \w+)??)"
    r"(?=$| (?:is|are|and|in|on|at|with|\w+ing)\b)"
)
_SHARE_AS_SETTING = 0.02
_RANK = 256
_EPOCHS = 6
_BATCH_SIZE = 256


def fit_word_probe(
    samples: Sequence[Sample], reader: InputReader, networks: Networks
) -> dict[str, np.ndarray]:
    """Return the arrays of a `WordProbe`. It is a logistic regression of low rank on the pooled embedding."""
    samples = evenly_spaced(samples, _MOST_ITEMS)
    sentences = [list(map(split_words, sample.captions)) for sample in samples]
    used = [{word for sentence in each[:_REFERENCES] for word in sentence} - LINKS for each in sentences]
    used = [
        each | {NEUTRAL[word] for word in each & NEUTRAL.keys() if " " not in NEUTRAL[word]} for each in used
    ]
    counts = Counter(word for each in used for word in sorted(each))
    words = [word for word, count in counts.most_common(_MOST_WORDS) if count >= _FEWEST_USES]
    if not words:
        raise DataError(f"decoding.check needs words that the captions of {_FEWEST_USES} items share")
    places = {word: place for place, word in enumerate(words)}
    targets = [[places[word] for word in each if word in places] for each in used]

    def pictures(rows: Sequence[int]) -> torch.Tensor:
        pooled = networks.features(reader.read([samples[row] for row in rows]))["pooled"]
        return mean_direction(pooled).cpu()

    with torch.random.fork_rng():
        torch.manual_seed(networks.recipe.train.seed)
        sample = pictures(evenly_spaced(range(len(samples)), 2000))
        mean, scale = sample.mean(dim=0), (sample - sample.mean(dim=0)).std().clamp(min=1e-3)
        down, up = nn.Linear(len(mean), _RANK, bias=False), nn.Linear(_RANK, len(words))
        up.bias.data = torch.tensor([counts[word] / len(samples) for word in words]).logit(eps=1e-6)
        optimizer = torch.optim.AdamW([down.weight, up.weight], lr=2e-3, weight_decay=0.5)
        optimizer.add_param_group({"params": [up.bias], "weight_decay": 0.0})
        batches = [batch for _ in range(_EPOCHS) for batch in torch.randperm(len(samples)).split(_BATCH_SIZE)]
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
        for batch in track(batches, "Word probe", len(batches)):
            is_used = np.zeros((len(batch), len(words)), np.float32)
            for row, item in zip(is_used, batch.tolist(), strict=True):
                row[targets[item]] = 1
            logits = up(down(functional.dropout((pictures(batch.tolist()) - mean) / scale, 0.1)))
            functional.binary_cross_entropy_with_logits(
                logits, torch.from_numpy(is_used), reduction="sum"
            ).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()

    every = [sentence for each in sentences for sentence in each]
    roles = find_roles(words, every)
    settings = find_settings(dict(zip(words, roles, strict=True)), every) * (
        networks.recipe.model.kind == "video"
    )
    weights = {"mean": mean, "down": down.weight / scale, "up": up.weight, "bias": up.bias}
    return {name: values.detach().half().numpy() for name, values in weights.items()} | {
        "words": np.frombuffer(" ".join(words).encode(), np.uint8),
        "roles": roles,
        "settings": np.frombuffer("\n".join(settings).encode(), np.uint8),
    }


def find_settings(roles: Mapping[str, int], sentences: Sequence[Sequence[str]]) -> list[str]:
    """Return, as "in a|kitchen", the usual phrase of each noun by which captions often place people."""
    uses = Counter(word for each in sentences for word in each)
    phrases = Counter(found.groups() for each in sentences if (found := _SETTING.search(" ".join(each))))
    usual: dict[str, str] = {}
    for (opening, nouns), count in phrases.most_common():
        *before, noun = nouns.split()
        is_noun = roles.get(noun) == Role.NOUN and all(each in roles for each in before)
        is_usual = count >= max(_FEWEST_USES, _SHARE_AS_SETTING * uses[noun])
        if is_noun and is_usual and noun not in RELATIONS | PEOPLE | NEUTRAL.keys():
            usual.setdefault(noun, f"{opening}|{nouns}")
    return list(usual.values())


def find_roles(words: Sequence[str], sentences: Sequence[Sequence[str]]) -> np.ndarray:
    """Tell each word's usual `Role` from its neighbours, which takes no tagger and suits the captions."""
    triples = Counter(
        triple for each in sentences for triple in zip(["a", *each], each, [*each[1:], ""], strict=False)
    )
    uses, closes, ends = Counter[str](), Counter[str](), Counter[str]()
    for (_, word, after), count in triples.items():
        uses[word] += count
        closes[word] += count * (
            not after or (after in LINKS and after not in ("and", "or")) or after.endswith("ing")
        )
        ends[word] += count * (not after)

    # A noun or an adjective follows a determiner. The second round also finds "shirt", which follows "red".
    roles = dict.fromkeys(words, Role.OTHER)
    for _ in range(2):
        openers = DETERMINERS | {word for word in words if roles[word] == Role.MODIFIER}
        opens = Counter[str]()
        for (before, word, _after), count in triples.items():
            opens[word] += count * (before in openers)
        for word in words:
            opening, closing, ending = (each[word] / max(1, uses[word]) for each in (opens, closes, ends))
            if opening < (0.3 if word.endswith(("ing", "ed")) else 0.12):
                is_noun = ending > 0.15 and not word.endswith(("ing", "ed"))
                roles[word] = Role.NOUN if is_noun else Role.OTHER
            else:
                roles[word] = Role.NOUN if closing > 0.35 or ending > 0.15 else Role.MODIFIER
    return np.array(list(roles.values()), np.uint8)
