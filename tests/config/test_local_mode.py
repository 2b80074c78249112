import stat

import httpx
import psutil
import pytest

from tests.support.server import TOKEN, wait_until


@pytest.fixture
def anonymous_client(server):
    with httpx.Client(base_url=server.start_process().url, trust_env=False) as client:
        yield client


def test_only_health_check_and_static_files_are_public(anonymous_client, server):
    for path in ("/", "/s/x/", "/search/", "/events/", "/admin/", "/admin/login/", "/?token=wrong"):
        assert anonymous_client.get(path).status_code == 401, path
    assert anonymous_client.get("/", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert anonymous_client.get("/healthz").text == "ok"
    assert anonymous_client.get("/static/js/app.js").status_code == 200
    assert server.http.get("/", headers={"Host": "elsewhere.example"}).status_code == 400

    sign_in_response = anonymous_client.get(f"/search/?q=a&token={TOKEN}")
    assert sign_in_response.headers["Location"] == "/search/?q=a"
    page = anonymous_client.get("/admin/")
    assert (
        page.status_code == 200 and "default-src 'self'" in page.headers["Content-Security-Policy"]
    )
    assert anonymous_client.post("/samples/").status_code == 403  # no CSRF token

    listening_addresses = [
        connection.laddr.ip
        for connection in psutil.Process(server.process.pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert listening_addresses == ["127.0.0.1"]
    assert stat.S_IMODE(server.data.stat().st_mode) == 0o700
    assert not any(
        TOKEN.encode() in file.read_bytes() for file in server.data.rglob("*") if file.is_file()
    )


def test_second_start_prints_a_new_link_to_the_running_server(server):
    del server.env["DESK_TOKEN"]
    first_link = server.start_process().startup_message.split()[-1]
    second_link = server.run_command("--no-browser").stdout.split()[-1]
    assert second_link != first_link and second_link.startswith(server.url)
    assert httpx.get(second_link, trust_env=False).status_code == 302
    server.stop_process()
    server.start_process()
    assert httpx.get(second_link, trust_env=False).status_code == 401


def test_runtimes_exit_when_the_server_is_stopped_or_killed(server, create_log):
    log = create_log().add_turn("U1", "A1")
    for kill in (False, True):
        assert (
            server.start_process().http.post(f"{log.url}send/", data={"text": "Go"}).status_code
            == 200
        )
        runtimes = psutil.Process(server.process.pid).children()
        server.stop_process(kill)
        assert runtimes
        psutil.wait_procs(runtimes, timeout=20, callback=None)
        assert not [
            runtime
            for runtime in runtimes
            if runtime.is_running() and runtime.status() != psutil.STATUS_ZOMBIE
        ]


def test_a_replayed_send_starts_one_turn(server, create_log, mock_model):
    log = create_log().add_turn("U1", "A1")
    for _ in range(3):
        http = server.http if server.process else server.start_process().http
        assert http.post(f"{log.url}send/", data={"text": "Once", "revision": 0}).status_code == 200
    wait_until(mock_model.get_requests)
    server.stop_process()
    assert [
        item["text"] for item in server.run_json("show", log.id)["items"] if item["kind"] == "user"
    ] == ["U1", "Once"]
    assert "Not sent" not in server.start_process().http.get(log.url).text


def test_stopping_desk_keeps_a_message_that_the_model_has_not_read(server, create_log, mock_model):
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies({"text": "word " * 500, "delay": 0.5})
    post = server.start_process().http.post
    post(f"{log.url}send/", data={"text": "Start"})
    wait_until(mock_model.get_requests)
    post(f"{log.url}send/", data={"text": "Do not lose me", "steer": "1"})
    server.stop_process()
    page = server.start_process().http.get(log.url).text
    assert page.count("Do not lose me") == 1 and "Not sent" in page


@pytest.mark.parametrize(
    ("arguments", "env", "expected_error"),
    [
        (["show", "absent"], {}, "no session absent"),
        (["list"], {"DESK_PUBLIC_URL": "http://desk.example"}, "DESK_PUBLIC_URL"),
        (["list"], {"CITED_TIMEOUT_MS": "soon"}, "CITED_TIMEOUT_MS"),
        (["list"], {"DATABASE_URL": "postgres://desk@127.0.0.1:9/desk"}, "connection"),
        (["--no-browser"], {"DESK_BIND": "0.0.0.0"}, "needs DESK_PUBLIC_URL"),
        (["cited", "search", "x"], {}, "CITED_URL"),
    ],
)
def test_command_error_is_one_line_that_names_the_cause(server, arguments, env, expected_error):
    server.env |= env
    result = server.run_command(*arguments, check=False)
    assert (
        result.returncode == 1
        and expected_error in result.stderr
        and result.stderr.count("\n") == 1
    )


def test_missing_postgres_driver_error_names_the_variable_and_the_extra(server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['psycopg'] = None")
    server.env |= {"DATABASE_URL": "postgres://desk@127.0.0.1:9/desk", "PYTHONPATH": str(tmp_path)}
    result = server.run_command("list", check=False)
    assert result.returncode == 1
    assert "DATABASE_URL" in result.stderr and "[postgres]" in result.stderr


def test_chinese_text_round_trips_on_a_non_utf8_console(server, create_log):
    log = create_log().add_turn("U1", "A1")
    server.env["PYTHONIOENCODING"] = "cp1252"
    assert server.run_command("send", log.id, "-", input="\ufeff你好\r\n").stdout == "echo: 你好\n"
