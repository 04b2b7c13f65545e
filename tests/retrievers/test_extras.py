import subprocess
import sys

import pytest

from recsys.base.errors import InputError
from recsys.config import Config
from recsys.retrievers.registry import configured_retrievers


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [("sasrec", "torch", "sequence"), ("word2vec", "faiss", "embeddings")],
)
def test_a_missing_extra_is_refused_with_its_install_command(kind, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    message = rf'retrievers.mine: it needs {module}; run `pip install ".\[{extra}\]"`'
    with pytest.raises(InputError, match=message):
        configured_retrievers(Config(retrievers={"mine": {"type": kind}}))


def test_validating_imports_none_of_the_extras():
    script = """
import sys
from recsys.config import Config
from recsys.retrievers.registry import BUILT_IN, configured_retrievers
specs = configured_retrievers(Config(retrievers={name: {} for name in BUILT_IN}))
print(len(specs) == len(BUILT_IN), {"torch", "gensim", "faiss"} & set(sys.modules))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout == "True set()\n", printed.stderr
