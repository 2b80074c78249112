"""Times the transcript's rows on a session with many tool calls, and on one very long group."""

from benchmarks import measure
from sessions.log.fold import fold_log
from tests.support.logs import LogFile, build_step
from tests.support.server import Server
from tests.support.tool_rows import add_story_turn, build_read_call

TURN_COUNT, GROUP_CALL_COUNT = 300, 2000
TARGET_MS = 25


def main():
    with measure.create_temporary_directory() as directory:
        home = directory / "home"
        story_log, group_log = LogFile(home, directory), LogFile(home, directory)
        for _turn in range(TURN_COUNT):
            add_story_turn(story_log, directory)
        reads = (build_read_call(f"{number}.py") for number in range(GROUP_CALL_COUNT))
        group_log.add_turn("Read it all.", *(build_step(calls=[call]) for call in reads), "Done.")
        items = fold_log(story_log.path).iter_transcript()
        edit = [item for item in items if (item.kind, item.name) == ("tool_call", "edit")][-1]
        requests = {
            f"Session page, {TURN_COUNT} turns": (story_log.url, {}),
            "Page of rows": (f"{story_log.url}rows/", {"before": 3000}),
            "Numbered diff of an edit": (f"{story_log.url}body/", {"item": edit.id}),
            "Editor": (f"{story_log.url}editor/", {"item": edit.id}),
            f"First rows of a group of {GROUP_CALL_COUNT} reads": (f"{group_log.url}rows/", {}),
        }
        with Server(home, directory / "data") as server:
            measure.wait_for_index(server)
            for name, (path, query) in requests.items():
                elapsed_ms = measure.measure_warm_ms(
                    lambda path=path, query=query: measure.fetch_fragment(server, path, **query)
                )
                measure.print_result(f"{name}, ms", elapsed_ms, TARGET_MS)


if __name__ == "__main__":
    main()
