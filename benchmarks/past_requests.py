"""Measures past requests in a session that has 2,000 of them."""

import argparse

import psutil

from benchmarks import measure
from benchmarks.make_home import make_home
from sessions.log.fold import fold_log
from sessions.log.layout import encode_id
from tests.support.server import Server

TARGET_MS = 100
SAMPLE_COUNT = 20
STEPS_PER_TURN = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    turn_count = parser.parse_args().requests // STEPS_PER_TURN
    with measure.create_temporary_directory() as directory:
        home = directory / "home"
        make_home(home, 1, turn_count, seed=1, root=str(directory / "work"), steps=STEPS_PER_TURN)
        outline = fold_log(measure.find_largest_log(home))
        request_count = len(outline.requests)
        url = f"/s/{encode_id(outline.header.id)}/requests/"
        print(f"{request_count} requests, {len(outline.compactions)} compactions")
        with Server(home, directory / "data") as server:
            measure.wait_for_index(server)
            measure.wait_until_idle(server.process.pid)
            measure_pages(server, url, request_count)


def measure_pages(server: Server, url: str, request_count: int) -> None:
    process = psutil.Process(server.process.pid)

    def fetch_page(path: str, **query: str) -> str:
        return server.http.get(f"{url}{path}", params=query).raise_for_status().text

    fetch_page("1/")
    numbers = [*range(2, request_count, request_count // SAMPLE_COUNT), request_count]
    cpu_seconds = sum(process.cpu_times()[:2])
    durations = [measure.measure_warm_ms(lambda n=n: fetch_page(f"{n}/"), 3) for n in numbers]
    cpu_ms = (sum(process.cpu_times()[:2]) - cpu_seconds) * 1000 / (len(numbers) * 4)
    measure.print_result("A past request, slowest, ms", max(durations), TARGET_MS)
    measure.print_result("A past request, mean CPU, ms", cpu_ms, TARGET_MS)
    rendered_count = fetch_page(f"{request_count}/").count("data-item=")
    measure.print_result("Messages rendered for the last request", rendered_count, 100)
    list_ms = measure.measure_warm_ms(lambda: fetch_page(""))
    measure.print_result("The list of requests, ms", list_ms, TARGET_MS)
    phrase = "the cache returns an error for a missing key"
    origin_ms = measure.measure_ms(lambda: fetch_page(f"{request_count}/origin/", phrase=phrase))
    measure.print_result("Find origin in the whole session, ms", origin_ms, 2000)


if __name__ == "__main__":
    main()
