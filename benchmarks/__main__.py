"""Run one benchmark: a module of this package with `run(shared, scratch) -> dict`."""

import argparse
import importlib
import json
import pkgutil
import tempfile
from pathlib import Path

import benchmarks


def main() -> None:
    modules = pkgutil.iter_modules(benchmarks.__path__)
    names = [module.name for module in modules if not module.ispkg and module.name != "__main__"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("name", choices=names)
    parser.add_argument(
        "--shared", type=Path, required=True, help="the folder with data/ and bench/"
    )
    parser.add_argument(
        "--scratch", type=Path, help="a folder to work in and keep, so that benchmarks share runs"
    )
    arguments = parser.parse_args()
    if not (arguments.shared / "data").is_dir():
        parser.error(f"{arguments.shared} has no data folder")
    if arguments.scratch:
        arguments.scratch.mkdir(parents=True, exist_ok=True)
    benchmark = importlib.import_module(f"benchmarks.{arguments.name}")
    with tempfile.TemporaryDirectory(prefix="recsys-benchmark-") as scratch:
        figures = benchmark.run(
            arguments.shared.resolve(), (arguments.scratch or Path(scratch)).resolve()
        )
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
