"""CPU time and peak memory for a day of a million texts, and of a million vectors of 384 dimensions.

    python benchmarks/many_texts.py CACHE [--peers PYTHON] [--rows 1000000]

`topics.py` fills the cache. The reference has 10,000 rows. `drift run` is a new process that reads Parquet, fits and
stores. "In memory" is fitting and scoring an Arrow table, which is the job that Evidently does on a frame; its time
is extended along the line through a tenth and a fifth of the rows.
"""

import argparse
import logging
import multiprocessing
import resource
import tempfile
import time
from datetime import datetime
from pathlib import Path

from memory import drift_run
from peers import run_peer

REFERENCE_ROWS, FILE_ROWS = 10_000, 50_000


def write(cache, key, folder, n_rows):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    from topics import many

    def table(n, seed, days):
        values = many(cache, key, n, seed)
        column = pa.array(values) if key == "text" else pa.FixedSizeListArray.from_arrays(values.ravel(), 384)
        return pa.table({"at": np.datetime64(datetime(2026, 1, 1)) + days * np.timedelta64(1, "D"), "x": column})

    reference = table(REFERENCE_ROWS, 0, np.arange(REFERENCE_ROWS) // 1_000)
    pq.write_table(reference, folder / "reference.parquet")
    with pq.ParquetWriter(folder / "day.parquet", reference.schema) as file:
        for start in range(0, n_rows, FILE_ROWS):
            file.write_table(table(FILE_ROWS, start + 1, np.full(FILE_ROWS, 10)))


def in_memory(key, folder):
    import pyarrow.parquet as pq

    from drift_tasks import Monitor

    logging.disable(logging.WARNING)
    reference, day = (pq.read_table(folder / f"{name}.parquet") for name in ("reference", "day"))
    monitor = Monitor(timestamp="at", **{key: "x"})
    monitor.fit(reference[:100])  # imports
    started = time.process_time()
    baseline = monitor.fit(reference)
    fitted = time.process_time()
    baseline.score(day)
    return fitted - started, time.process_time() - fitted


def apart(work, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache")
    parser.add_argument("--peers", help="a Python that has Evidently")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    for key in ("text", "embeddings"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            apart(write, options.cache, key, folder, options.rows)
            (folder / "many.yaml").write_text(
                f"name: many\nsource: {{path: '*.parquet'}}\ntimestamp: at\n{key}: [x]\n"
                "reference: {start: 2026-01-01, end: 2026-01-11}"
            )
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            _, peak = drift_run(folder / "many.yaml", ("2026-01-11", "2026-01-12"))
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            print(f"{key}: drift run {seconds:.1f} s, {peak:.0f} MiB")
            fit, score = apart(in_memory, key, folder)
            print(f"  in memory: fit {fit:.2f} s, score {score:.2f} s", flush=True)
        if options.peers:
            timed = run_peer(options.peers, "many_texts_peers.py", options.cache, key, REFERENCE_ROWS, options.rows)
            for job, (tenth, fifth) in timed.items():
                whole = tenth + 9 * (fifth - tenth)
                ratios = f"{whole / (fit + score):.0f} times our fit and score, {whole / score:.0f} times our score"
                print(f"  Evidently's {job}: {tenth:.1f} s and {fifth:.1f} s, so {whole:.0f} s; {ratios}", flush=True)


if __name__ == "__main__":
    main()
