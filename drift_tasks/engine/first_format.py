"""Reads a baseline of format 1, which held every category by name, and takes the personal values out of its results."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.engine.categorical import EXACT_LEVELS, CategoricalProfile
from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.decoding import keys_of
from drift_tasks.engine.metrics.base import REGISTRY
from drift_tasks.engine.metrics.custom import state_key
from drift_tasks.engine.records import MEASUREMENT
from drift_tasks.engine.storage import Unparsed
from drift_tasks.engine.thresholds.limits import Tolerance
from drift_tasks.personal import HIDDEN, identifies, names_people, without_contacts

Stored = dict[str, Any]


@dataclass
class Cleaner:
    """What a monitor's baselines say about its columns. Without any, spellings and column names decide."""

    personal: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    """The personal columns that were taken for continuous."""
    common: dict[str, set[str]] = field(default_factory=dict)
    """The levels that may be shown, of each column that has very many."""
    seen: set[str] = field(default_factory=set)

    def learn(self, fit: Stored) -> Cleaner:
        for _, _, learned in (group for group in fit["learned"] if not group[0]):
            for name, profile in learned["profiles"].items():
                self.seen.add(name)
                if "levels" not in profile:
                    if privacy.has_personal_numbers(name, profile["values"], profile["n_rows"]):
                        self.numbers.add(name)
                elif privacy.has_personal_levels(name, profile["levels"], profile["counts"]):
                    self.personal.add(name)
                elif len(profile["levels"]) > EXACT_LEVELS:
                    self.common.setdefault(name, set()).update(filter(None, _profile(name, profile, False).names))
        values: dict[str, set[str]] = {}
        for segment in {*(group[0] for group in fit["learned"]), *fit["small_segments"]} - {""}:
            values.setdefault(segment.partition("=")[0], set()).add(segment.partition("=")[2])
        for name, levels in values.items():
            self.seen.add(name)
            if privacy.has_personal_levels(name, pa.array(sorted(levels)), np.ones(len(levels))):
                self.personal.add(name)
        self.personal |= self.numbers
        return self

    def hides(self, column: str, level: str) -> bool:
        is_personal = column in self.personal if column in self.seen else names_people(column)
        return is_personal or identifies(level) or level not in self.common.get(column, [level])

    def segment(self, segment: str) -> str:
        column, _, level = segment.partition("=")
        if level in ("", "(missing)") or not (column in self.personal or identifies(level)):
            return segment
        return f"{column}={privacy.pseudonym(int(keys_of(pa.array([level]), column)[0]))}"

    def note(self, column: str, note: str) -> str:
        if column in self.numbers and not note.startswith(("nulls", "small chunk", "no ", "every ")):
            return ""
        note = re.sub(
            r'"(.*?)(?:"(?=[ ,;]|$)|…$)', lambda found: HIDDEN if self.hides(column, found[1]) else found[0], note
        )
        return without_contacts(note)

    def summary(self, column: str, data: Stored) -> Stored | None:
        if column in self.personal:
            return None
        if "shares" in data:
            return {"shares": {name: share for name, share in data["shares"].items() if not self.hides(column, name)}}
        return data


def upgraded(stored: Stored) -> Stored:
    """The same baseline in format 2. It gives the same values, but none for the distribution of personal numbers."""
    fit, settings = stored["fit"], dict(stored["settings"])
    cleaner, roles = Cleaner().learn(fit), fit["roles"]
    roles["personal"] = sorted(cleaner.personal)
    for group in fit["learned"]:
        group[0] = cleaner.segment(group[0])
        group[2]["state"] |= {f"missing_rate {name}": {} for name in group[2]["profiles"]}  # it follows no calendar
        _upgrade_group(group[2], roles, cleaner)
    fit["small_segments"] = list(map(cleaner.segment, fit["small_segments"]))
    fit["notes"] = [cleaned_remark(note) for note in fit["notes"]]
    summaries = ((one, cleaner.summary(one["feature"], one["data"])) for one in fit["summaries"])
    fit["summaries"] = Unparsed.text_of(
        one | {"segment": cleaner.segment(one["segment"]), "data": data} for one, data in summaries if data
    )
    table = {name: fit["table"][name] for name in fit["table"].column_names}
    segments = {segment: cleaner.segment(segment) for segment in table["segment"].unique().to_pylist()}
    table["segment"] = [segments[segment] for segment in table["segment"].to_pylist()]
    notes = zip(table["feature"].to_pylist(), table["note"].to_pylist(), strict=True)
    table["note"] = [note and cleaner.note(feature, note) for feature, note in notes]
    absent = {field.name: pa.nulls(len(fit["table"]), field.type) for field in MEASUREMENT}
    fit["table"] = pa.table(absent | table, MEASUREMENT)
    return {"format": 2, "name": settings.pop("name"), "fit": fit | {"settings": settings}}


def cleaned_remark(note: str) -> str:
    """One of a baseline's notes, without the values that it gave as examples."""
    return re.sub(r"(?<=will not be scored): .*|(?<=but also text) such as .*", ".", note, flags=re.DOTALL)


def _upgrade_group(learned: Stored, roles: Stored, cleaner: Cleaner) -> None:
    profiles, state = learned["profiles"], learned["state"]
    learned["tolerances"] = learned.pop("habits")
    checks = {(metric, feature) for metric, feature, _ in learned["tolerances"]}
    for name, profile in profiles.items():
        # Its share of nulls was not watched unless it was a feature.
        if ("missing_rate", name) not in checks:
            share = 1 - profile["counts"].sum() / profile["n_rows"]
            learned["tolerances"].append(["missing_rate", name, _steady(share, profile["n_rows"])])
        if "levels" in profile:
            if ("unseen_rate", name) not in checks:
                learned["tolerances"].append(["unseen_rate", name, _steady(0, profile["n_rows"])])
            profiles[name] = vars(_profile(name, profile, name in cleaner.personal))
        elif name in cleaner.numbers:
            profile |= {"values": profile["values"][:0], "counts": profile["counts"][:0]}
    for metric in {metric for metric, _ in checks if metric not in REGISTRY}:
        own = state[state_key(metric, [feature for name, feature in checks if name == metric])] = state.pop(metric)
        if isinstance(own, dict):
            categories = [name for name, kind in roles["features"].items() if kind == "categorical"]
            own["rows"] = privacy.masked(own["rows"], categories, cleaner.personal)
    for part in (part for part in state.values() if isinstance(part, dict) and "encoding" in part):
        for place, (name, how) in enumerate(part["encoding"].items()):
            if "levels" in how:
                how["keys"] = keys_of(how.pop("levels"), name)
            elif name in cleaner.numbers and "residual" not in part:  # reconstruction has only their mean
                how["centre"] = np.nan  # makes every value missing
                _forget_column(part, place)


def _forget_column(part: Stored, place: int) -> None:
    """In the sample, ranges or bins that a model of whole rows keeps."""
    for key, where, nothing in (
        ("rows", np.s_[:, place], np.nan),
        ("low", place, -np.inf),
        ("high", place, np.inf),
        ("bins", place, 1),
    ):
        if key in part:
            part[key] = part[key].copy()
            part[key][where] = nothing
    if "edges" in part:
        part["edges"][place] = np.array([np.inf])


def _profile(name: str, profile: Stored, is_personal: bool) -> CategoricalProfile:
    levels = profile["levels"]
    return CategoricalProfile.of_levels(
        levels, keys_of(levels, name), profile["counts"], profile["n_rows"], is_personal
    )


def _steady(share: float, n_rows: int) -> Stored:
    return vars(Tolerance(mean=float(share), sd=0.0, usual_n=0.0, total_n=float(n_rows), centre=float(share)))
