"""The peer: pycocoevalcap on a results file, printing what `limner score --json` would."""

import contextlib
import json
import sys
from collections import defaultdict
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer


def official_scores(results: Path, references: Path, with_meteor: bool) -> dict[str, float]:
    captions = {entry["image_id"]: [entry] for entry in json.loads(results.read_bytes())}
    annotations = defaultdict(list)
    for entry in json.loads(references.read_bytes())["annotations"]:
        annotations[entry["image_id"]].append(entry)
    truths = PTBTokenizer().tokenize({key: annotations[key] for key in captions})
    candidates = PTBTokenizer().tokenize(captions)
    bleu, _ = Bleu(4).compute_score(truths, candidates)
    scores = {f"bleu_{order}": value for order, value in enumerate(bleu, 1)}
    scorers = {"rouge_l": Rouge, "cider": Cider} | ({"meteor": Meteor} if with_meteor else {})
    scores |= {name: scorer().compute_score(truths, candidates)[0] for name, scorer in scorers.items()}
    return {name: 100 * value for name, value in scores.items()}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        scores = official_scores(Path(sys.argv[1]), Path(sys.argv[2]), "meteor" in sys.argv[3])
    print(json.dumps(scores))
