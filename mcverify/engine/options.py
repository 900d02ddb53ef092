"""How a study is run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcverify.errors import InputError, option
from mcverify.util.limits import checked_threads

if TYPE_CHECKING:
    from distributed import Client


_OPTION_NAMES = ("threads", "overwrite", "device", "client", "progress", "shard")


@dataclass
class Options:
    """None of these changes a number, though `shard` and `until_decided` choose which are computed."""

    threads: int | None = None
    overwrite: bool = False  # becomes False once the old run has gone, so that a caller can say how to resume
    device: str = "cpu"
    client: "Client | str | Path | None" = None
    progress: bool = False
    shard: str | tuple[int, int] | None = None
    until_decided: bool = False

    def __post_init__(self) -> None:
        self.workers, self.part = checked_threads(self.threads), _parse_shard(self.shard)
        if self.part and self.until_decided:
            raise InputError(
                f"{option('until_decided')} cannot go with {option('shard')}: one shard does not see all the evidence"
            )


def take_options(keywords: dict[str, Any]) -> Options:
    """Remove from a call's keywords those that say how to run, which leaves the keys of the study."""
    return Options(**{name: keywords.pop(name) for name in _OPTION_NAMES if name in keywords})


def _parse_shard(shard: str | tuple[int, int] | None) -> list[int] | None:
    if shard is None:
        return None
    try:
        index, count = map(int, shard.split("/") if isinstance(shard, str) else shard)
    except (TypeError, ValueError):
        index = count = 0
    if not 1 <= index <= count:
        raise InputError(f"{option('shard', shard)}: give I/N with I from 1 to N, as in 3/8")
    return [index, count]
