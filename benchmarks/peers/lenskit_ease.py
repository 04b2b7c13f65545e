"""Time LensKit's EASE: lenskit_ease.py PAIRS SAMPLE LISTS K REGULARIZATION THREADS.

It reads all of W for each user, so only the SAMPLE users' lists are made, and their time is scaled.
"""

import json
import sys
import time

import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import EASEScorer
from lenskit.parallel import initialize

pairs_file, sample_file, lists_file, k, regularization, threads = sys.argv[1:]
pairs, sample = pd.read_parquet(pairs_file), pd.read_parquet(sample_file)["user_id"].tolist()
initialize(processes=1, threads=int(threads), backend_threads=int(threads))

started = time.perf_counter()
pipeline = topn_pipeline(EASEScorer(regularization=float(regularization)))
pipeline.train(from_interactions_df(pairs))
fitted = time.perf_counter()
lists = batch.recommend(pipeline, sample, int(k), n_jobs=1)
seconds = (time.perf_counter() - fitted) * pairs["user_id"].nunique() / len(sample)

lists.to_df().assign(variant="ease").to_parquet(lists_file)
print(json.dumps({"fit_seconds": fitted - started, "lists_seconds": seconds}))
