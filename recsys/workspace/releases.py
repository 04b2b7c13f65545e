"""Which release is live. `WORKSPACE/live` is the truth, and is replaced in one step."""

import shutil
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from filelock import FileLock

from recsys.base.errors import DamagedError, InputError, RecsysError
from recsys.base.files import load_json, save_json
from recsys.config.section import spell_duration
from recsys.workspace.release import LISTS_FILE, Release, is_release
from recsys.workspace.sealed import DRAFT_PREFIX, Sealed, flush

# Makes a release's features readable online, or removes them.
OnlineStep = Callable[[Path], None]


def open_release(folder: Path, name: str | None = None) -> Release:
    """`folder` is a workspace, or one release that was copied anywhere."""
    return Release.open(folder.resolve()) if is_release(folder) else Releases(folder).open(name)


def release_folders(folder: Path) -> list[Path]:
    kept = Releases(folder)
    return [folder] if is_release(folder) else [kept.root / name for name in kept.ids()]


def sealed_lists(folder: Path) -> list[Path]:
    return [release / LISTS_FILE for release in release_folders(folder)]


class Releases:
    def __init__(self, workspace: Path) -> None:
        self.workspace, self.root = workspace, workspace / "releases"
        self._live, self._history = workspace / "live", self.root / "published.json"
        self._hold = self.root / "rolled-back"

    @property
    def live(self) -> str | None:
        try:
            return self._live.readlink().name
        except FileNotFoundError:
            return None
        except OSError:
            raise InputError(
                f"{self._live} is not a link; copy a workspace with its links, as `cp -a` does, "
                "or remove it and use `recsys publish`"
            ) from None

    @property
    def previous(self) -> str | None:
        """The release that was live before this one."""
        earlier = self.published()[:-1]
        return earlier[-1] if earlier else None

    @property
    def is_rolled_back(self) -> bool:
        return self._hold.exists()

    def staleness(self, max_age: timedelta) -> tuple[bool, str]:
        """Whether the live release is too old, and a line on its age."""
        try:
            created = Sealed.open(self._live).summary["created"]
        except DamagedError:
            return True, "No whole release is live."
        hours = (time.time() - created) / 3600
        is_stale, limit = hours > max_age / timedelta(hours=1), spell_duration(max_age)
        verdict = "is stale, over" if is_stale else "is within"
        return (
            is_stale,
            f"Release {self.live} was made {hours:,.1f} hours ago, so it {verdict} "
            f"releases.max_age = {limit}.",
        )

    def report_path(self, name: str) -> Path:
        return self.workspace / "reports" / f"{name}.html"

    def ids(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("[!.]*") if path.is_dir())

    def published(self) -> list[str]:
        """The kept releases that were live in turn, ending with the live one."""
        live, kept = self.live, self.ids()
        try:
            history = load_json(self._history)
        except (FileNotFoundError, ValueError):
            history = []
        # Entries after the live one were rolled back, or their publish was cut short.
        earlier = history[: history.index(live)] if live in history else history[:-1]
        return [name for name in earlier if name in kept] + ([live] if live else [])

    def summaries(self) -> list[dict]:
        """Of every release, newest first. One whose manifest is damaged has only an `id`."""
        summaries = []
        for name in self.ids():
            try:
                summaries.append(Sealed.open(self.root / name).summary)
            except DamagedError:
                summaries.append({"id": name})
        return sorted(summaries, key=lambda summary: summary.get("created", 0), reverse=True)

    def open(self, name: str | None = None, whole: bool = False) -> Release:
        """The release of this id: by default, the live one."""
        name = name or self.live
        if name is None:
            raise InputError(
                f"{self.workspace} has no live release; make one with `recsys run`, or name "
                "the workspace with -w"
            )
        if name not in self.ids():
            raise InputError(
                f"{self.workspace} has no release {name!r}; `recsys releases` lists them"
            )
        try:
            return Release.open(self.root / name, whole)
        except DamagedError as error:
            raise DamagedError(
                f"{error}; build it again with `recsys run`, or use `recsys rollback`"
            ) from None

    def offer(self, name: str, load: OnlineStep) -> str:
        """Publish what a run has built, unless a rollback holds, and say what came of it."""
        with self._lock():
            if self.is_rolled_back and name != self.live:
                return (
                    f"Release {name} is ready, but {self.live} stays live after a rollback; "
                    f"`recsys publish {name}` moves on."
                )
            return self._publish(name, load, force=False)

    def publish(self, name: str, load: OnlineStep, force: bool = False) -> str:
        """Publish because the user asks, which also ends a rollback's hold."""
        self.open(name)
        with self._lock():
            outcome = self._publish(name, load, force)
            self._hold.unlink(missing_ok=True)
            return outcome

    def rollback(self, load: OnlineStep) -> str:
        self.open(self.previous)
        with self._lock():
            name = self.previous
            if name is None:
                raise InputError(
                    f"no release was live before {self.live}, so there is none to go back to"
                )
            load(self.open(name).folder)
            self._hold.touch()
            self._point_at(name)
            return name

    def prune(self, keep: int, spare: str, drop: OnlineStep) -> None:
        """Remove all but the newest `keep`, the live release, the one before it, and `spare`.

        The rebuild of a past cutoff pushes out no ordinary release.
        """
        with self._lock():
            summaries = self.summaries()
            ordinary = [own["id"] for own in summaries if not own.get("is_past")][:keep]
            for summary in summaries[keep:]:
                if summary["id"] not in (self.live, self.previous, spare, *ordinary):
                    folder = self.root / summary["id"]
                    if "created" in summary:  # A damaged release cannot say where its rows are.
                        drop(folder)
                    self.report_path(folder.name).unlink(missing_ok=True)
                    folder.rename(self.root / f"{DRAFT_PREFIX}{folder.name}")
            for folder in self.root.glob(f"{DRAFT_PREFIX}*"):
                shutil.rmtree(folder)

    def _publish(self, name: str, load: OnlineStep, force: bool) -> str:
        release, live, remark = self.open(name), self.live, ""
        summary = release.summary
        if summary["verdict"] == "worse":
            own, popular = summary["recall"], summary["popularity_recall"]
            below = f"recall, {own:.4f}, is clearly below recent popularity's {popular:.4f}"
            if live not in (None, name) and not force:
                raise RecsysError(
                    f"release {name} stays back, and {live} stays live: its {below}; "
                    f"check the data and settings, or use `recsys publish {name} --force`"
                )
            remark = f" Its {below}" + (
                "; a first release goes live all the same." if live is None else "."
            )
        elif summary["verdict"] == "inconclusive":
            remark = " The comparison with popularity is inconclusive: too few users have a target."
        load(release.folder)
        if name != live:
            flush(release.folder)
            # A release that differs only in whose lists it holds is no step to roll back.
            twins = [
                own["id"] for own in self.summaries() if own.get("models") == summary["models"]
            ]
            earlier = [own for own in self.published() if own not in twins]
            save_json(self._history, [*earlier, name])
            self._point_at(name)
        return f"Release {name} is live.{remark}"

    def _point_at(self, name: str) -> None:
        draft = self.workspace / ".live"
        draft.unlink(missing_ok=True)
        draft.symlink_to(Path(self.root.name) / name, target_is_directory=True)
        draft.replace(self._live)

    def _lock(self) -> FileLock:
        return FileLock(self.root / ".lock")
