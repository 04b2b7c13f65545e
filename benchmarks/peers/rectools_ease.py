"""Time RecTools' EASE: rectools_ease.py PAIRS SAMPLE LISTS K REGULARIZATION THREADS.

RecTools 0.19 ranks by xW', not xW: its ranker takes W's rows as the items' factors. It is timed
as it is. LISTS gets the SAMPLE users' lists as it makes them, and with W turned the right way.
"""

import json
import sys
import time

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import EASEModel

pairs_file, sample_file, lists_file, k, regularization, threads = sys.argv[1:]
pairs = pd.read_parquet(pairs_file).assign(weight=1.0, datetime=pd.Timestamp(0))
sample = pd.read_parquet(sample_file)["user_id"]

started = time.perf_counter()
dataset = Dataset.construct(pairs)
model = EASEModel(float(regularization), recommend_n_threads=int(threads)).fit(dataset)
fitted = time.perf_counter()
shipped = model.recommend(pairs["user_id"].unique(), dataset, int(k), filter_viewed=True)
finished = time.perf_counter()

model.weight = model.weight.T.copy()
turned = model.recommend(sample, dataset, int(k), filter_viewed=True)
shipped = shipped[shipped["user_id"].isin(sample)]
lists = pd.concat([shipped.assign(variant="as_shipped"), turned.assign(variant="ease")])
lists.to_parquet(lists_file)
print(json.dumps({"fit_seconds": fitted - started, "lists_seconds": finished - fitted}))
