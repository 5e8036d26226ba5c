"""--every, --keep, --label and --push; and record's formats against report's."""

import base64
import gzip
import os
import re
import resource
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.lspy import FAST, LSPY, Recording, lspy, wait_for_ticks
from support.packages import missing
from support.profile import Profile, _message
from support.pyroscope import BURST_BYTES, STALL, STORAGE_DOWN, Pyroscope
from support.targets import PATIENCE, SOURCES, wait_until


@pytest.fixture
def sleeper(targets):
    process = targets.start("luajit", "blocked.lua", ready="ready", cwd=SOURCES)
    process.wait_asleep()
    return process


both_builds = pytest.mark.parametrize(
    "binary", ["dynamic", pytest.param("static", marks=pytest.mark.full)], indirect=True)


@pytest.fixture
def binary(request):
    if getattr(request, "param", None) == "static":
        return os.environ.get("LSPY_STATIC") or missing("LSPY_STATIC names no static lspy")
    return LSPY


@pytest.fixture
def start(targets, sleeper, tmp_path, binary):
    """Starts a recording in tmp_path, of the sleeper unless another pid is given."""
    def start(*arguments, pid=sleeper.pid, **env):
        return targets.start(binary, "record", "--idle", "-r", "499", "-p", pid, *arguments,
                             cwd=tmp_path, stderr=subprocess.PIPE,
                             env={**os.environ, "no_proxy": "*", **env})
    return start


def finish(recording, status=0):
    recording.terminate()
    errors = recording.communicate(timeout=60)[1].decode()
    assert recording.returncode == status, errors
    return errors


def error_line(recording):
    """The next one that is not about a busy machine."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([recording.stderr], [], [], PATIENCE)[0], "lspy says nothing"
        line += os.read(recording.stderr.fileno(), 1) or b"\n"
    return error_line(recording) if b"kept from its CPU" in line else line.decode()


def span(data):
    """When a profile began and ended, in seconds."""
    top = _message(gzip.decompress(data))
    return top[9][0] / 1e9, (top[9][0] + top[10][0]) / 1e9


def test_periods_follow_each_other(start, tmp_path):
    recording = start("--every", "0.1", "-o", "app.pb.gz", "-o", "app.svg", "--label", "env=a b")
    wait_until(lambda: len(list(tmp_path.glob("*.svg"))) >= 6, "six periods")
    finish(recording)
    names = sorted(os.listdir(tmp_path))
    assert all(re.fullmatch(r"app-\d{8}-\d{6}_\d{3}\.(pb\.gz|svg)", name) for name in names)

    files = [(tmp_path / name).read_bytes() for name in names[::2]]
    spans = [span(data) for data in files]
    assert spans == sorted(spans) and all(start < end for start, end in spans)
    samples = [sample for data in files for sample in Profile(data).samples]
    assert all(sample.labels["env"] == "a b" and sample.has("rank") for sample in samples)


def test_keep_deletes_only_its_own_oldest_files(start, tmp_path):
    (tmp_path / "out").mkdir()
    (foreign := tmp_path / "out/lspy-luajit-1-20200101-000000.pb.gz").touch()
    recording = start("--every", "0.05", "--keep", "2", "-o", "out")
    early = ""
    while early.count("wrote") < 4:
        early += error_line(recording) or pytest.fail(early)
    written = re.findall(r"wrote (\S+)", early + finish(recording))
    assert len(set(written)) == len(written) >= 4
    assert set((tmp_path / "out").iterdir()) == {foreign, *(tmp_path / n for n in written[-2:])}


def test_a_period_that_cannot_be_written_is_reported_and_the_next_is_tried(start, tmp_path):
    (folder := tmp_path / "out").mkdir()
    recording = start("-q", "--every", "0.05", "-o", "out/app.folded")
    wait_until(lambda: list(folder.glob("app*")), "a file")
    folder.rename(tmp_path / "moved")
    assert "cannot write out/app-" in recording.stderr.readline().decode()
    folder.mkdir()
    wait_until(lambda: list(folder.glob("app*")), "a further file")
    assert "periods could not be written" in finish(recording, status=1)


def test_keep_spares_the_good_files_when_writes_fail(start, tmp_path):
    recording = start("--every", "0.05", "--keep", "3", "-o", "app.pb.gz")
    lines = iter(lambda: error_line(recording), "")

    def read_until(text, times):
        found = (line for line in lines if text in line)
        return [next(found) for _ in range(times)]

    read_until("wrote", 4)
    resource.prlimit(recording.pid, resource.RLIMIT_FSIZE, (0, 0))
    read_until("File too large", 5)
    assert "periods could not be written" in finish(recording, status=1)
    assert len([Profile(path.read_bytes()) for path in tmp_path.iterdir()]) == 3


@pytest.fixture
def wrap(targets, tmp_path):
    """Starts a recording of a command that survives signals, and exits 7 when its input ends."""
    def wrap(*arguments):
        script = 'trap("HUP") {}; trap("TERM") {}; puts "ready"; $stdout.flush; $stdin.read; exit 7'
        return targets.start(LSPY, "record", "--idle", "--every", "0.05", *arguments, "ruby",
                             "--disable-gems", "-e", script, ready="ready", cwd=tmp_path,
                             stderr=subprocess.PIPE, env={**os.environ, "no_proxy": "*"})
    return wrap


def test_a_folder_that_vanishes_costs_periods_and_nothing_else(wrap, tmp_path):
    (folder := tmp_path / "out").mkdir()
    recording = wrap("-q", "--keep", "2", "-o", "out")
    wait_until(lambda: list(folder.glob("lspy*")), "a file")
    folder.rename(tmp_path / "moved")
    assert "cannot write out/lspy-" in error_line(recording)
    folder.mkdir()
    wait_until(lambda: list(folder.glob("lspy*")), "a further file")
    assert b"periods could not be written" in recording.communicate(timeout=60)[1]
    assert recording.returncode == 7 and sorted(os.listdir(tmp_path)) == ["moved", "out"]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_that_the_command_survives_does_not_end_the_recording(wrap, tmp_path, number):
    with Pyroscope() as server:
        recording = wrap("-q", "--push", server.url, "-o", ".")
        recording.send_signal(number)
        wanted = len(os.listdir(tmp_path)) + 6
        wait_until(lambda: min(len(os.listdir(tmp_path)), len(server.accepted)) > wanted, "periods")
        assert recording.communicate(timeout=60)[1] == b"" and recording.returncode == 7


def test_a_signal_that_ends_the_command_ends_the_recording_despite_its_orphans(targets, tmp_path):
    recording = targets.start(LSPY, "record", "-s", "--idle", "--every", "1h", "sh", "-c",
                              "sleep 100 & echo ready; wait", ready="ready", cwd=tmp_path)
    recording.terminate()
    assert recording.wait(60) == 128 + signal.SIGTERM


@pytest.mark.parametrize("options", [(), ("--every", "1h")], ids=["once", "periods"])
def test_usr1_then_term_gives_two_valid_files(start, tmp_path, options):
    recording = start(*options)
    wait_until(lambda: len(os.listdir(f"/proc/{recording.pid}/task")) > 1, "sampling to begin")

    def saved():
        recording.send_signal(signal.SIGUSR1)
        return [path for path in tmp_path.glob("lspy-*") if Profile(path.read_bytes()).count()]

    # A last period that has had no time for a sample leaves no file.
    wait_until(lambda: len(saved()) > bool(options), "a profile")
    assert "\x1b" not in finish(recording)
    assert len([Profile(path.read_bytes()) for path in tmp_path.iterdir()]) >= 2


@both_builds
def test_push(start, tmp_path):
    (secret := tmp_path / "token").write_text("s3cret\n")
    with Pyroscope() as server:
        recording = start("--push", server.url, "--every", "0.1", "--label", "service_name=my shop",
                          "--label", "env=a&b", LSPY_PUSH_TOKEN_FILE=str(secret),
                          LSPY_PUSH_TENANT="team")
        wait_until(lambda: len(server.accepted) >= 2, "two uploads")
        errors = finish(recording)
    assert f"pushed {len(server.accepted)} uploads" in errors and "s3cret" not in errors
    assert server.accepted == server.requests and list(tmp_path.iterdir()) == [secret]
    upload = server.accepted[0]
    assert upload.query["name"] == "my_shop{service_name=my shop,env=a&b}"
    assert (upload.headers["Authorization"], upload.headers["X-Scope-OrgID"]) == (
        "Bearer s3cret", "team")
    sample = Profile(upload.body).hottest()
    assert sample.has("_start", "rank") and "tid" not in sample.labels


@both_builds
def test_every_sample_of_a_split_upload_arrives(start, targets, tmp_path):
    deep = targets.start("luajit", "-joff", "ever_deep.lua", ready="ready", cwd=SOURCES)
    saved = tmp_path / "app.pb.gz"

    def is_large():
        recording.send_signal(signal.SIGUSR1)
        time.sleep(0.3)
        return saved.exists() and len(gzip.decompress(saved.read_bytes())) > 1.2 * BURST_BYTES

    with Pyroscope() as server:
        recording = start("-q", "-r", "15", "--max-overhead", "100", "--push", server.url,
                          "-o", saved, pid=deep.pid)
        wait_for_ticks(recording, 3)
        wait_until(is_large, "a large profile")
        finish(recording)
    assert len(server.accepted) >= 2 and server.count() == Profile(saved.read_bytes()).count()


@both_builds
def test_credentials_arrive_whole_and_stay_off_command_lines(start):
    password = 'pa"ss\\ w0rd'
    with Pyroscope(lambda number: STALL) as server:
        recording = start("--push", server.url, "--every", "0.1", LSPY_PUSH_USER="me",
                          LSPY_PUSH_PASSWORD=password)
        wait_until(lambda: server.requests, "a request")
        children = [pid for path in Path(f"/proc/{recording.pid}/task").glob("*/children")
                    for pid in path.read_text().split()]
        commands = b"".join(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children)
        finish(recording, status=1)
    sent = server.requests[0].headers["Authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent).decode() == f"me:{password}" and b"w0rd" not in commands


@both_builds
def test_the_upload_is_no_part_of_the_profile(binary, tmp_path):
    with Pyroscope() as server:
        subprocess.run([binary, "record", "-s", "--idle", "-r", "999", "--push", server.url,
                        "--every", "0.1", "--", "sleep", "1"], check=True,
                       env={**os.environ, "no_proxy": "*"})
    samples = [sample for upload in server.accepted for sample in Profile(upload.body).samples]
    assert samples and "curl" not in str([sample.labels for sample in samples])


@pytest.mark.unsanitized
def test_200_forks_of_one_ruby_take_under_60_mb(targets, tmp_path):
    parent = targets.start("ruby", "-e", "200.times { fork { sleep } }; puts :ready; $stdout.flush;"
                           "sleep", ready="ready")
    recording = Recording(targets, "-q", "-s", "--idle", "-r", 99, "-p", parent.pid)
    recording.wait_for(lambda profile: len(
        {sample.labels["pid"] for sample in profile.samples if sample.script}) == 201)
    status = Path(f"/proc/{recording.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 60 * 1024


def test_workers_that_come_and_go_make_few_series(targets, tmp_path):
    def files():
        return [Profile(path.read_bytes()) for path in tmp_path.glob("lspy-*.pb.gz")]

    def pids():
        return {sample.labels.get("pid") for file in files() for sample in file.samples}

    with Pyroscope() as server:
        recording = targets.start(
            LSPY, "record", "-q", "-s", "--idle", "--every", "0.2", "--push", server.url, "-o", ".",
            "sh", "-c", "until [ -e end ]; do for _ in $(seq 30); do sleep 0.3 & done; wait; done",
            cwd=tmp_path, env={**os.environ, "no_proxy": "*"})
        wait_until(lambda: len(pids()) > 150, "many workers")
        (tmp_path / "end").touch()
        assert recording.wait(60) == 0
    assert len(server.series()) < 110 and server.count() == sum(file.count() for file in files())


def test_a_deep_stack_is_pushed_with_its_leaf(start, targets):
    deep = targets.start("luajit", "-e", """
        local function down(n)
          if n == 0 then print("ready") io.stdout:flush() io.read() else down(n - 1) end
        end
        down(1500)""", ready="ready")
    deep.wait_asleep()
    with Pyroscope() as server:
        recording = start("--push", server.url + "/ingest/", "--every", "0.1", pid=deep.pid,
                          LSPY_PUSH_USER="me", LSPY_PUSH_PASSWORD="pw")
        wait_until(lambda: server.requests, "an upload")
        finish(recording)
    sample = Profile(server.accepted[0].body).hottest()
    assert len(sample.frames) == 1000 and sample.has("io.read")
    assert server.accepted[0].headers["Authorization"].encode() == (
        b"Basic " + base64.b64encode(b"me:pw"))


@both_builds
def test_a_failure_is_retried_and_a_refusal_is_not(start):
    with Pyroscope(lambda number: {1: 503, 2: 429, 4: 422}.get(number, 200)) as server:
        recording = start("--push", server.url, "--every", "0.1")
        wait_until(lambda: len(server.requests) >= 5, "five requests")
        errors = finish(recording, status=1)
    first, second, third, refused, following = (upload.body for upload in server.requests[:5])
    assert first == second == third != refused != following
    assert "HTTP 422 as the test wishes" in errors and re.search(r"lspy: 1 of \d+ uploads", errors)


@pytest.mark.full
def test_an_outage_costs_no_period_while_the_backlog_has_room(start):
    failures = 7
    with Pyroscope(lambda number: STORAGE_DOWN if number <= failures else 200) as server:
        recording = start("--push", server.url, "--every", "2")
        wait_until(lambda: len(server.accepted) >= 2, "two uploads")
        errors = finish(recording)
    assert {upload.body for upload in server.requests[:failures]} == {server.accepted[0].body}
    assert errors.count("will keep trying: HTTP 422") == 1
    assert f"pushed {len(server.accepted)} uploads" in errors


def test_an_upload_that_always_fails_gives_way_to_newer_ones(start):
    with Pyroscope() as server:
        server.behave = lambda _: 500 if server.requests[-1] == server.requests[0] else 200
        recording = start("--push", server.url, "--every", "0.05")
        wait_until(lambda: server.accepted, "an upload")
        assert "HTTP 500" in finish(recording, status=1)


@pytest.mark.parametrize("variable", ["LSPY_PUSH_CA_FILE", "CURL_CA_BUNDLE", "UNRELATED"])
def test_a_private_authority_is_trusted_once_it_is_named(start, tmp_path, variable):
    subprocess.run("openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out ca "
                   "-addext subjectAltName=IP:127.0.0.1", shell=True, cwd=tmp_path, check=True,
                   capture_output=True)
    with Pyroscope(tls=(tmp_path / "ca", tmp_path / "key")) as server:
        recording = start("--push", server.url, "--every", "0.2", **{variable: "ca"})
        if variable == "UNRELATED":
            assert "certificate" in error_line(recording) and not server.requests
        else:
            wait_until(lambda: server.accepted, "an upload")
            finish(recording)


@both_builds
def test_a_stalled_server_holds_up_nothing(start, tmp_path):
    with Pyroscope(lambda number: STALL) as server:
        recording = start("-q", "--push", server.url, "--every", "0.05", "-o", "app.pb.gz")
        assert "the backlog is full" in recording.stderr.readline().decode()
        assert len(list(tmp_path.glob("app*"))) > 32 and server.requests
        assert re.search(r"lspy: (\d+) of \1 uploads .* were dropped", finish(recording, status=1))


@both_builds
def test_a_dead_server_costs_the_upload_and_not_the_file(start, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        recording = start("--push", url, "-d", "0.5", "-o", "app.pb.gz")
        assert recording.wait(60) == 1
    assert re.search("dropped an upload .*connect", recording.stderr.read().decode())
    assert Profile((tmp_path / "app.pb.gz").read_bytes()).count()


@pytest.mark.parametrize("arguments, status, message", [
    ("--every soon", 2, "--every needs a duration"),
    ("--every 1ms", 2, "at least 50 ms"),
    ("--every 1 -o -", 2, "a file per period"),
    ("--every 1 -o absent/app.pb.gz", 1, "create the folder absent"),
    ("--keep 3", 2, "--keep needs --every"),
    ("--every 1 --keep 0", 2, "--keep"),
    ("--label env", 2, "KEY=VALUE"),
    ("--label pid=1", 2, "already in use"),
    pytest.param("".join(f" --label k{i}=v" for i in range(20)), 2, "takes 30", id="many"),
    ("--push 127.0.0.1:1", 2, "http or https"),
    ("--push http://me:s3cret@127.0.0.1:1", 2, "LSPY_PUSH_PASSWORD"),
    ("--push http://127.0.0.1:1 --label a=b,c", 2, "label a"),
    pytest.param("--push http://127.0.0.1:1 --label a=" + "b" * 2049, 2, "over 2048", id="long"),
])
def test_bad_input(sleeper, tmp_path, arguments, status, message):
    done = lspy("record", *arguments.split(), "-p", sleeper.pid, status=status, cwd=tmp_path)
    assert message in done.stderr and "s3cret" not in done.stderr


@pytest.mark.parametrize("command", [("luajit", "access_log.lua"), ("ruby", "shop.rb")],
                         ids=["lua", "ruby"])
def test_report_rebuilds_what_record_wrote(tmp_path, command):
    names = ["a.pb.gz", "a.svg", "a.folded", "a.json", "a.summary.txt"]
    outputs = [f"--output={name}" for name in names]
    (tmp_path / "again").mkdir()
    lspy("record", *FAST, "-t", *outputs, command[0], SOURCES.parents[1] / "examples" / command[1],
         0.4, cwd=tmp_path)
    lspy("report", "-t", *outputs, "../a.pb.gz", cwd=tmp_path / "again")
    assert command[1] in (tmp_path / "a.json").read_text()
    for name in names:
        assert (tmp_path / name).read_bytes() == (tmp_path / "again" / name).read_bytes(), name


def test_a_failed_write_saves_the_profile_elsewhere(sleeper, tmp_path):
    done = lspy("record", "-i", "-d", "0.5", "-f", "flamegraph", "-o", "/dev/full", "-p",
                sleeper.pid, status=1, env={**os.environ, "TMPDIR": str(tmp_path)})
    (rescued,) = tmp_path.iterdir()
    assert "No space left" in done.stderr and str(rescued) in done.stderr
    assert Profile(rescued.read_bytes()).count()
