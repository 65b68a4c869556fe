"""Categories. Their profile and chunks are in `engine.categorical`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from drift_tasks.engine.categorical import CategoricalChunks, CategoricalProfile
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dealing import dealt
from drift_tasks.engine.chunks.decoding import family, positions_in
from drift_tasks.engine.kinds.base import ColumnKind, GroupColumn
from drift_tasks.engine.wording import change, label, percent

# A chunk's summary has all of so few levels. Of more, it has the commonest and those that moved most.
_FEW_LEVELS, _COMMONEST, _MOST_MOVED = 30, 12, 8
_DECIMALS = 5


class Categorical(ColumnKind):
    metrics = ("chi2", "missing_rate", "unseen_rate")

    def summarize(self, columns: Columns, name: str, parts: Sequence[GroupColumn]) -> Iterator[CategoricalChunks]:
        column = columns.categories(name)
        each = dealt(column.codes, [part.hand for part in parts])
        return (CategoricalChunks(column._replace(codes=next(each)), part.rows, part.profile, name) for part in parts)

    def restore(self, stored: dict[str, Any]) -> CategoricalProfile:
        return CategoricalProfile(**stored)

    def sketch(self, column: CategoricalChunks) -> CategoricalSketch:
        return CategoricalSketch(column)

    def is_another_column(self, columns: Columns, name: str, profile: CategoricalProfile | None) -> bool:
        """Codes may come as numbers one day and as text the next; only if none is known is it another column."""
        if family(columns.types[name]) == "other":
            return True
        if not profile or not profile.n:
            return False
        places = positions_in(columns.categories(name).keys, profile.keys)
        return bool(len(places) and (places == len(profile.keys)).all())


class CategoricalSketch:
    def __init__(self, column: CategoricalChunks) -> None:
        reference = column.reference
        shown = [place for place, name in enumerate(reference.names) if name is not None]
        self._levels = [name for name in reference.names if name is not None]
        self._before = reference.counts[shown] / reference.n
        self._chunks = column.cells[:, shown] / column.n[:, None]
        self._unseen_share = column.unseen.rows / column.n
        self.can_be_drawn = column.name not in column.rows.roles.personal
        self._new = {
            chunk: {name: rows / column.n[chunk] for name, rows in named.items()}
            for chunk, named in column.unseen.named.items()
        }

    def of_reference(self) -> dict[str, Any]:
        return {"shares": dict(zip(self._levels, self._before.round(_DECIMALS).tolist(), strict=True))}

    def of_chunk(self, chunk: int) -> dict[str, Any]:
        shares = self._shown_shares[chunk]
        if not self._unseen_share[chunk]:
            return {"shares": shares}
        new = {name: round(float(share), _DECIMALS) for name, share in self._new.get(chunk, {}).items()}
        return {"shares": shares | new, "new": list(new), "unseen": round(float(self._unseen_share[chunk]), _DECIMALS)}

    @cached_property
    def _shown_shares(self) -> list[dict[str, float]]:
        is_shown = np.ones(self._chunks.shape, bool)
        if len(self._levels) > _FEW_LEVELS:
            is_shown[:, _COMMONEST:] = False
            np.put_along_axis(is_shown, self._by_move(self._chunks)[:, :_MOST_MOVED], True, axis=1)
        rows = zip(self._chunks.round(_DECIMALS).tolist(), is_shown.tolist(), strict=True)
        return [dict(compress(zip(self._levels, shares, strict=True), shown)) for shares, shown in rows]

    def _by_move(self, shares: np.ndarray) -> np.ndarray:
        return np.argsort(-abs(np.sqrt(shares) - np.sqrt(self._before)), kind="stable")

    def what_changed(self, chunk: int, usual: float) -> str:
        after = self._chunks[chunk]
        moves = [
            (abs(after[place] - self._before[place]), f"{label(self._levels[place])} {self._change(place, after)}")
            for place in self._by_move(after)[: 1 if len(after) == 2 else 2]
        ]
        if new := self._new.get(chunk):
            name, share = max(new.items(), key=lambda level: level[1])
            moves.append((2 * share, f"new category {label(name)}, {percent(share)} of rows"))
        elif share := self._unseen_share[chunk]:
            moves.append((share, f"new values in {percent(share)} of rows"))
        moves.sort(reverse=True)
        told = [text for size, text in moves[:2] if size >= moves[0][0] / 4]
        return ", ".join(told) or "the mix of its values changed"

    def _change(self, place: int, after: np.ndarray) -> str:
        return change(self._before[place], after[place], as_percent=True)
