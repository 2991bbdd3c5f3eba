"""Times reading a data source, with an empty cache and a full one, and the input's share of a step.

    python tools/benchmark_input.py SOURCE [SOURCE ...]

Memory is the peak of the anonymous pages, which leaves out the mapped cache. It needs Linux.
"""

import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path


def read(source: str) -> None:
    import ratio_gan as rg

    rg.data.load(source)


def measure_read(source: str) -> str:
    """In a new process, so that start-up counts and memory is its own."""
    process, start, peak = multiprocessing.get_context("spawn").Process(target=read, args=(source,)), time.time(), 0
    process.start()
    while process.is_alive():
        status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
        peak = max(peak, int(status.get("RssAnon", "0").split()[0]))
        time.sleep(0.05)
    if process.exitcode:
        sys.exit(process.exitcode)
    return f"{time.time() - start:.1f} s, {peak / 1024:.0f} MiB"


def measure_step(source: str, steps: int = 100) -> str:
    import ratio_gan as rg
    from ratio_gan.model.feed import Feed
    from ratio_gan.runs.building import build
    from ratio_gan.runs.preparation import resolve

    dataset = rg.data.read(source)
    samples = dataset.samples
    settings = resolve({"data": source, "run_dir": ""}, dataset)
    gan = build(settings, dataset)
    gan.fit(samples, batch_size=settings.batch_size, steps_per_epoch=5, verbose=0)
    start = time.perf_counter()
    gan.fit(samples, batch_size=settings.batch_size, steps_per_epoch=steps, verbose=0)
    middle = time.perf_counter()
    for _ in itertools.islice(Feed(gan, samples, settings.batch_size, None, True).groups(1000), steps):
        pass
    step, feed = (middle - start) / steps, (time.perf_counter() - middle) / steps
    return f"input {1e3 * feed:.2f} ms of a {1e3 * step:.1f} ms step ({feed / step:.1%})"


if __name__ == "__main__":
    for source in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["RATIO_GAN_CACHE"] = cache
            print(f"{source}: first {measure_read(source)}; again {measure_read(source)}; {measure_step(source)}")
