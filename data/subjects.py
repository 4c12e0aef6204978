"""Write the subjects of subjects.toml as captions without media, a source of the shipped `mfeam`.

python data/subjects.py > subjects.jsonl
"""

import json
import re
import tomllib
from itertools import cycle
from pathlib import Path

groups = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
for name, group in groups.items():
    looks = cycle(group.get("looks", []))
    for subject in map(str.strip, group["subjects"].split(",")):
        # Every subject comes in each setting and in none, so that the model does not tie it to one.
        for number, setting in enumerate(["", *group["settings"]]):
            named = subject
            # Or else a caption that has begun "a black and white" could only go on to a common subject.
            if number % 2 and (look := next(looks, None)):
                named = re.sub(r"^(a|some)n? ", rf"\1 {look} ", subject)
            captions = [f"{form.format(named)} {setting}".strip() for form in group["forms"]]
            print(json.dumps({"id": f"{name}: {captions[0]}", "captions": captions}))
