"""Faults that pipelines have. Each takes one day's rows and a column's name, and returns the rows broken."""

import numpy as np
import pandas as pd


def some(rows, random, shares):
    """At least one row."""
    chosen = np.zeros(len(rows), bool)
    chosen[random.choice(len(rows), max(1, round(random.choice(shares) * len(rows))), replace=False)] = True
    return chosen


def put(rows, name, chosen, values):
    return rows.assign(**{name: rows[name].mask(chosen, values)})


def unit(rows, name, random, table):
    return put(rows, name, rows[name].notna(), rows[name] * random.choice([100, 1000, 0.01, 2.54, 0.3048, 60]))


def zeros(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.1, 0.2, 0.5]), 0)


def sentinel(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.02, 0.05, 0.2]), random.choice([-999, -9999, 99999]))


def mean_filled(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.15, 0.3, 0.5]), table[name].mean())


def nulls(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.05, 0.2, 0.9]), None)


def stuck(rows, name, random, table):
    return put(rows, name, rows[name].notna(), table[name].dropna().iloc[random.integers(table[name].count())])


def one_slice(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.05, 0.15]), rows[name] * 100)


def neighbour(rows, name, random, table):
    numbers = list(table.select_dtypes(float))
    return rows.assign(**{name: rows[numbers[(numbers.index(name) + 1) % len(numbers)]]})


def shuffled(rows, name, random, table):
    return rows.assign(**{name: random.permutation(rows[name].to_numpy())})


def rounded(rows, name, random, table):
    return rows.assign(**{name: rows[name].round(-int(np.floor(np.log10(table[name].std()))))})


def negated(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.1, 0.5, 1]), -rows[name])


def capped(rows, name, random, table):
    return rows.assign(**{name: rows[name].clip(upper=table[name].quantile(random.choice([0.5, 0.7])))})


def offset(rows, name, random, table):
    """As a wrong time zone does to an hour."""
    return rows.assign(**{name: rows[name] + random.choice([-2, 1, 3]) * table[name].std()})


def respelled(rows, name, random, table):
    level = rows[name].dropna().iloc[random.integers(rows[name].count())]
    return put(rows, name, rows[name] == level, f"{level}_v2")


def swapped(rows, name, random, table):
    first, second = table[name].value_counts().index[[0, min(3, table[name].nunique() - 1)]]
    return rows.assign(**{name: rows[name].replace({first: second, second: first})})


def level_lost(rows, name, random, table):
    commonest = table[name].value_counts().index
    return put(rows, name, rows[name] == commonest[1], commonest[0])


def default_filled(rows, name, random, table):
    return put(rows, name, some(rows, random, [0.2, 0.5]), table[name].value_counts().index[random.integers(2)])


def rows_lost(rows, name, random, table):
    return rows[~some(rows, random, [0.3, 0.5, 0.8])]


def cut_off(rows, name, random, table):
    return rows[: int(len(rows) * random.choice([0.3, 0.5, 0.7]))]


def loaded_twice(rows, name, random, table):
    return pd.concat([rows, rows[some(rows, random, [0.25, 0.5, 1])]])


OF_NUMBERS = [unit, zeros, sentinel, mean_filled, nulls, stuck, one_slice, neighbour, shuffled, rounded]
OF_LEVELS = [respelled, swapped, level_lost, default_filled]
OF_TABLES = [rows_lost, cut_off, loaded_twice]
HELD_OUT = [negated, capped, offset]
"""Of numbers. Only the tables that nothing was tuned on get them."""
