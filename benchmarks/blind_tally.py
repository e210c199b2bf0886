"""Tally the marks of a blind sheet: each system's mean, and how often it reaches each mark. Readers are averaged.

python benchmarks/blind_tally.py runs/sheet/continuation-key.json answers.csv [the system to compare with]
"""

import sys
from statistics import fmean

from more_itertools import map_reduce

from tdvae_stories.evaluation.results import Results
from tdvae_stories.study import read_answers

key, answers, *reference = sys.argv[1:]
marks = map_reduce(read_answers(answers, key), lambda it: (it.system, it.item), lambda it: it.mark)
results = Results(reference[0] if reference else min(marks)[0])
for (system, item), given in sorted(marks.items()):
    shares = {f"marks/{least} or more": fmean(mark >= least for mark in given) for least in (2, 3, 4)}
    results.add(system, item, {"marks/Mean": fmean(given), **shares})
print(results)
