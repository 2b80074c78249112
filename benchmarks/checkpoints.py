"""Measure checkpoints of 10,000 and 100,000 files, and their effect on the first token.

python -m benchmarks.checkpoints [FILE_COUNT...]
"""

import argparse
import json
import os
import random
import statistics
import time

import django

from benchmarks import measure
from tests.support import dsh_runtime
from tests.support.fakes.model import MockModel
from tests.support.logs import LogFile
from tests.support.server import Server

TARGET_FILE_COUNT, TARGET_SECONDS = 10_000, 0.3
MAX_WORKSPACE_BYTES, MEAN_FILE_BYTES = 140_000_000, 7000
FILES_PER_DIRECTORY, IGNORE_RULE_COUNT = 20, 100


def create_workspace(directory, file_count):
    generator = random.Random(18)
    words = [generator.randbytes(4).hex() for _ in range(2000)]
    text = "\n".join(" ".join(generator.choices(words, k=6)) for _ in range(20_000))
    mean_bytes = min(MEAN_FILE_BYTES, MAX_WORKSPACE_BYTES // file_count)
    directory.mkdir()
    rules = "".join(f"*.tmp{n}\nbuild{n}/\n" for n in range(IGNORE_RULE_COUNT // 2))
    (directory / ".gitignore").write_text(rules)
    for index in range(file_count - 1):
        package = index // FILES_PER_DIRECTORY
        path = directory / f"p{package // 25}" / f"m{package}" / f"f{index}.py"
        if not index % FILES_PER_DIRECTORY:
            path.parent.mkdir(parents=True)
        start = generator.randrange(len(text) - 2 * mean_bytes)
        path.write_text(f"# {index}\n{text[start : start + generator.randrange(2 * mean_bytes)]}")
    return directory


def measure_seconds(action):
    """Return the elapsed time and the CPU time of `action`."""
    start, cpu_start = time.perf_counter(), time.process_time()
    action()
    return time.perf_counter() - start, time.process_time() - cpu_start


def measure_captures(workspace, file_count):
    from sessions.checkpoints import store
    from sessions.checkpoints.scanning import capture_workspace

    def capture_changed():
        (workspace / "p0/m0/f0.py").write_text(str(time.time()))
        capture_workspace(workspace)

    initial_size = store.read_size()
    first = measure_seconds(lambda: capture_workspace(workspace))
    stored_mb = (store.read_size() - initial_size) / 1e6
    results = {"first": first}
    for name, action in (
        ("unchanged", lambda: capture_workspace(workspace)),
        ("one file changed", capture_changed),
    ):
        runs = [measure_seconds(action) for _ in range(3)]
        results[name] = tuple(map(statistics.median, zip(*runs, strict=True)))
    for name, (seconds, cpu_seconds) in results.items():
        measure.print_row(f"{file_count:,} files, {name} (s)", seconds, f"CPU {cpu_seconds:.2f}")
    measure.print_row(f"{file_count:,} files, disk space (MB)", stored_mb)
    if file_count == TARGET_FILE_COUNT:
        measure.print_result("Unchanged checkpoint (s)", results["unchanged"][0], TARGET_SECONDS)


def measure_first_token(directory, workspace):
    """Time a prompt until the model's first token, in a warm server with an empty store."""
    home, empty_workspace = directory / "home", directory / "empty"
    for path in (home, empty_workspace):
        path.mkdir()
    (home / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
    cases = [
        (None, empty_workspace),
        ("empty workspace", empty_workspace),
        ("first checkpoint", workspace),
    ]
    logs = [LogFile(home, cwd).add_turn("Hello", "Hi") for _name, cwd in cases]
    with (
        MockModel() as model,
        Server(
            home, directory / "served", DEEPSEEK_BASE_URL=model.url, DEEPSEEK_API_KEY="mock"
        ) as server,
    ):
        for (name, _cwd), log in zip(cases, logs, strict=True):
            model.sent_at.clear()
            start = time.time()
            server.http.post(
                f"{log.url}send/", data={"text": "Go"}, headers={"HX-Request": "true"}
            ).raise_for_status()
            measure.wait_until(lambda: model.sent_at)
            if name:
                measure.print_row(f"First token, {name} (ms)", (model.sent_at[0] - start) * 1000)
            measure.wait_until(
                lambda url=log.url: 'data-status="idle"' in server.http.get(url).text
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_counts", nargs="*", type=int, default=[TARGET_FILE_COUNT, 100_000])
    with measure.create_temporary_directory() as directory:
        os.environ.update(
            DESK_DATA_DIR=str(directory / "data"), DJANGO_SETTINGS_MODULE="config.settings"
        )
        django.setup()
        for file_count in parser.parse_args().file_counts:
            workspace = create_workspace(directory.resolve() / str(file_count), file_count)
            measure_captures(workspace, file_count)
            if file_count == TARGET_FILE_COUNT:
                measure_first_token(directory, workspace)


if __name__ == "__main__":
    main()
