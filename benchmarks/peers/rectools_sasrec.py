"""Time RecTools' SASRec: rectools_sasrec.py EVENTS LISTS K SETTINGS_JSON THREADS.

The clock stops between epochs, and LISTS gets each epoch's lists afterwards, off the clock.
"""

import copy
import json
import logging
import sys
import time
import warnings
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

events_file, lists_file, k, settings_json, threads = sys.argv[1:]
settings = json.loads(settings_json)
warnings.filterwarnings("ignore")
logging.disable(logging.WARNING)
torch.set_num_threads(int(threads))
seed_everything(0)
events = pd.read_parquet(events_file).assign(weight=1.0)
events["datetime"] = pd.to_datetime(range(len(events)), unit="s")
seconds: list[float] = []
states: list[dict] = []


class KeepEpochs(Callback):
    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        global started
        paused = time.perf_counter()
        seconds.append(paused - started)
        states.append(copy.deepcopy(module.torch_model.state_dict()))
        started += time.perf_counter() - paused


def make_trainer() -> Trainer:
    """RecTools' own default trainer, on the CPU and with our callback."""
    return Trainer(
        accelerator="cpu",
        max_epochs=settings["epochs"],
        callbacks=[KeepEpochs()],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=False,
    )


dataset = Dataset.construct(events)
model = SASRecModel(
    n_factors=settings["width"],
    n_blocks=settings["blocks"],
    n_heads=settings["heads"],
    session_max_len=settings["max_length"],
    dropout_rate=settings["dropout"],
    batch_size=settings["batch_size"],
    lr=settings["learning_rate"],
    loss="softmax",
    get_trainer_func=make_trainer,
    recommend_torch_device="cpu",
)
started = time.perf_counter()
model.fit(dataset)

lists = []
for epoch, state in enumerate(states, 1):
    model.torch_model.load_state_dict(state)
    own = model.recommend(events["user_id"].unique(), dataset, int(k), filter_viewed=True)
    lists.append(own.assign(epoch=epoch))
pd.concat(lists).to_parquet(lists_file)
print(json.dumps(seconds))
