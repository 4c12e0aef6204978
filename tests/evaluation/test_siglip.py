"""The reference-free score, with the real SigLIP."""

import json
import shutil

import pytest
import torch
import transformers
from PIL import Image

import limner
from builders import EXAMPLES
from limner import DataError
from limner.encoder.checkpoints import SIGLIP

CAPTIONS = {"right.jpg": "A tabby cat's face, close up.", "wrong.jpg": "A bus on a street. " * 30}


@pytest.fixture
def results(tmp_path):
    for name in CAPTIONS:
        shutil.copy(EXAMPLES / "photo.jpg", tmp_path / name)
    lines = [json.dumps({"path": name, "caption": caption}) for name, caption in CAPTIONS.items()]
    (tmp_path / "results.jsonl").write_text("\n".join(lines))
    return tmp_path / "results.jsonl"


def test_the_score_is_the_cosine_that_transformers_gives_and_prefers_the_right_caption(results):
    scores = [each["siglip"] for each in limner.score_file(results, metrics="siglip").per_item().values()]
    assert scores[0] > scores[1] + 5

    source = {"pretrained_model_name_or_path": SIGLIP.config.name, "revision": SIGLIP.config.revision}
    tokenizer = transformers.SiglipTokenizer.from_pretrained(**source)
    text = tokenizer(list(CAPTIONS.values()), padding="max_length", truncation=True, return_tensors="pt")
    picture = transformers.SiglipImageProcessorPil.from_pretrained(**source)(
        Image.open(EXAMPLES / "photo.jpg"), return_tensors="pt"
    )
    with torch.no_grad():
        output = transformers.SiglipModel.from_pretrained(**source)(text.input_ids, picture.pixel_values)
    assert scores == pytest.approx((100 * output.text_embeds @ output.image_embeds[0]).tolist(), abs=0.02)


def test_missing_media_is_named(results):
    (results.parent / "wrong.jpg").unlink()
    with pytest.raises(DataError, match=r"not found for wrong\.jpg"):
        limner.score_file(results, metrics="siglip")
