"""Fits the word probe, by which the review and the tagger tell the words that a picture supports."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.concepts.word_probe import terms_of
from limner.english.wording import split_words
from limner.english.words import DETERMINERS, LINKS, NEUTRAL, Role
from limner.errors import DataError
from limner.progress import track
from limner.training.copying import mean_direction
from limner.training.networks import Networks
from limner.training.samples import InputReader, Sample, evenly_spaced, training_captions

_MOST_ITEMS = 200_000
_MOST_TERMS = 5000
_FEWEST_USES = 5  # counts items
_REFERENCES = 5  # With more captions to an item, any word would be likelier to be in one of them.
_RANK = 256
_EPOCHS = 6
_BATCH_SIZE = 256


def fit_word_probe(
    samples: Sequence[Sample], reader: InputReader, networks: Networks
) -> dict[str, np.ndarray]:
    """Return the arrays of a `WordProbe`. It is a logistic regression of low rank on the pooled embedding."""
    # A picture that several sources caption is one item, with the words of them all.
    items: dict[str, Sample] = {}
    used: dict[str, set[str]] = defaultdict(set)
    sentences, counts = [], Counter[str]()
    for sample in evenly_spaced(samples, _MOST_ITEMS):
        items.setdefault(sample.digest, sample)
        own: set[str] = set()
        for caption in training_captions([sample], networks.recipe)[:_REFERENCES]:
            sentences.append(words := split_words(caption))
            own |= {*terms_of(words), *(NEUTRAL[each] for each in words if each in NEUTRAL)}
        used[sample.digest] |= own
        counts.update(sorted(own))
    commonest = Counter(term for each in used.values() for term in sorted(each)).most_common(_MOST_TERMS)
    terms = [term for term, _ in commonest if counts[term] >= _FEWEST_USES and " " not in term]
    if not terms:
        raise DataError(f"decoding.check needs words that the captions of {_FEWEST_USES} items share")
    places = {term: place for place, term in enumerate(terms)}
    targets = [[places[term] for term in each if term in places] for each in used.values()]

    with torch.random.fork_rng():
        torch.manual_seed(networks.recipe.train.seed)
        weights = _regress(list(items.values()), targets, len(terms), reader, networks)
    return {name: values.detach().half().numpy() for name, values in weights.items()} | {
        "words": np.frombuffer(" ".join(terms).encode(), np.uint8),
        "roles": find_roles(terms, sentences),
    }


def _regress(
    samples: list[Sample], targets: list[list[int]], size: int, reader: InputReader, networks: Networks
) -> dict[str, Tensor]:
    """Sources differ in which words they use, so each has its own biases. Those of the first are kept."""

    def pictures(rows: Sequence[int]) -> Tensor:
        return mean_direction(networks.features(reader.read([samples[row] for row in rows]))["pooled"]).cpu()

    sources = torch.tensor([each.source for each in samples]).unique(return_inverse=True)[1]
    uses = torch.full((int(sources.max()) + 1, size), 0.5)
    for source, places in zip(sources.tolist(), targets, strict=True):
        uses[source, places] += 1
    biases = nn.Parameter((uses / (sources.bincount()[:, None] + 1)).logit())
    some = pictures(evenly_spaced(range(len(samples)), 2000))
    mean, scale = some.mean(dim=0), (some - some.mean(dim=0)).std().clamp(min=1e-3)
    down, up = nn.Linear(len(mean), _RANK, bias=False), nn.Linear(_RANK, size, bias=False)
    optimizer = torch.optim.AdamW([down.weight, up.weight], lr=2e-3, weight_decay=0.5, fused=True)
    optimizer.add_param_group({"params": [biases], "weight_decay": 0.0})
    batches = [batch for _ in range(_EPOCHS) for batch in torch.randperm(len(samples)).split(_BATCH_SIZE)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in track(batches, "Word probe", len(batches)):
        is_used = np.zeros((len(batch), size), np.float32)
        for row, item in zip(is_used, batch.tolist(), strict=True):
            row[targets[item]] = 1
        logits = up(down(functional.dropout((pictures(batch.tolist()) - mean) / scale, 0.1)))
        logits = logits + functional.embedding(sources[batch], biases)
        functional.binary_cross_entropy_with_logits(
            logits, torch.from_numpy(is_used), reduction="sum"
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return {"mean": mean, "down": down.weight / scale, "up": up.weight, "bias": biases[0]}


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
