import json
import shutil

import huggingface_hub.errors
import numpy as np
import pytest

from tensordoc.commands import console
from tensordoc.reading.sources import connections

from helpers.builders import PEBBLE, codes, entry, ones, raw_safetensors, run_process, write_gguf, write_safetensors
from helpers.hub_server import COMMIT, TOKEN


def test_a_url_gives_the_local_report_without_its_signature(server, run, tmp_path):
    url = f"{server.url}/m.gguf?signature=SIGNED"
    assert run(url).out == run(shutil.copy(PEBBLE, tmp_path / "m.gguf")).out
    assert run(url, "--json").json["filename"] == f"{server.url}/m.gguf"
    assert "SIGNED" not in run(f"{server.url}/absent.gguf?signature=SIGNED").err


@pytest.mark.parametrize("header_bytes", [1000, 2**17 - 1, 2**17, 2**17 + 1, 2**18, 3_000_000])
def test_a_safetensors_header_takes_few_requests_and_bytes(server, run, header_bytes):
    header = json.dumps({"w": entry(0, 4_000_000)}).ljust(header_bytes - 8)
    server.files["m.safetensors"] = raw_safetensors(header, bytes(4_000_000))
    assert run(f"{server.url}/m.safetensors", "--json", "--strict").status == 0
    reads = server.reads("m.safetensors")
    assert len(reads) <= 2
    assert sum(read.sent for read in reads) <= 2 * header_bytes + 256_000


def test_a_gguf_header_comes_in_growing_ranges(server, run, tmp_path):
    metadata = {
        "tokenizer.ggml.tokens": [f"token {n}" for n in range(60_000)],
        "tokenizer.ggml.eos_token_id": 59_999,
    }
    server.files["m.gguf"] = write_gguf(tmp_path / "m", {"w": ones(2**21)}, metadata).read_bytes()
    report = run(f"{server.url}/m.gguf", "--json").json
    assert report["special_tokens"][0]["text"] == "token 59999"
    assert len(server.requests) <= 5
    assert sum(read.sent for read in server.requests) <= 2 * report["files"][0]["data_offset"] + 256_000


@pytest.mark.parametrize(("width", "notes"), [(8, ["buffers"]), (2048, ["values_sampled", "buffers"])])
def test_a_thousand_alphas_are_not_a_thousand_requests(server, run, tmp_path, width, notes):
    parts = {
        "alpha": np.array(2, np.float16),
        "lora_down.weight": ones(2, width, dtype=np.float16),
        "lora_up.weight": ones(width, 2, dtype=np.float16),
    }
    tensors = {f"lora_unet_blocks_{n}_q.{part}": value for n in range(1000) for part, value in parts.items()}
    server.files["l.safetensors"] = write_safetensors(tmp_path / "l", tensors).read_bytes()
    report = run(f"{server.url}/l.safetensors", "--json").json
    assert (report["adapter"]["alphas"], codes(report["notes"])) == ([2], notes)
    assert len(server.requests) <= 30


@pytest.mark.parametrize("quirk", [{"most_bytes": 700}, {"ignores_ranges": True}])
def test_short_reads_and_ignored_ranges_just_work(server, run, quirk):
    vars(server).update(quirk)
    assert (
        run(f"{server.url}/m.gguf", "--json").json["tensors"].keys() == run(PEBBLE, "--json").json["tensors"].keys()
    )


def test_retries_honour_the_server_and_are_bounded(server, run, waits):
    server.faults = [(429, {"Retry-After": 7}), (429, {"RateLimit": '"api";r=0;t=9'}), (503,)]
    assert (run(f"{server.url}/m.gguf").status, waits) == (0, [7, 9, 2])
    server.faults = [(429,)] * 10
    assert "rate limit" in run(f"{server.url}/m.gguf").err
    assert len(server.faults) == 6


def test_a_silent_server_times_out(server, run, waits, monkeypatch):
    monkeypatch.setattr(connections, "TIMEOUT", 0.05)
    server.shutdown()  # It still listens, but no longer answers.
    assert "timed out" in run(f"{server.url}/m.gguf").err


def test_a_redirect_cannot_lead_to_a_local_file(server, run):
    server.faults = [(302, {"Location": PEBBLE.as_uri()})]
    assert "not a valid URL" in run(f"{server.url}/m.gguf").err


def test_remote_stats_say_what_they_will_download(server, run):
    result = run(f"{server.url}/m.gguf", "--stats", "--match", "token_embd", "--json")
    assert "will download 17.00 KiB" in result.err
    assert result.json["tensors"]["token_embd.weight"]["stats"]["nan"] == 0


def test_the_token_stays_on_the_hub_and_one_commit_is_read(server, start, on_hub, tmp_path):
    server.cdn = start()
    shards = {name: f"model-0000{n}-of-00002.safetensors" for n, name in enumerate("ab", 1)}
    server.files = server.cdn.files = {
        "config.json": b'{"model_type": "llama"}',
        "model.safetensors.index.json": json.dumps({"weight_map": shards}).encode(),
        **{
            shard: write_safetensors(tmp_path / shard, {name: ones(16)}).read_bytes()
            for name, shard in shards.items()
        },
    }
    done = on_hub("hf://owner/repo", "--json")
    report = json.loads(done.stdout)
    assert (report["title"], report["architecture"], list(report["tensors"])) == ("owner/repo", "llama", ["a", "b"])
    about_the_model = [request for request in server.requests if "owner/repo" in request.path]
    assert {request.authorization for request in about_the_model} == {f"Bearer {TOKEN}"}
    assert {request.authorization for request in server.cdn.requests} == {None}
    assert all(COMMIT in request.path for request in about_the_model[1:])
    assert not any(secret in done.stdout + done.stderr for secret in (TOKEN, "SIGNED"))
    assert on_hub(f"{server.cdn.url}/{shards['a']}").returncode == 0
    assert {request.authorization for request in server.cdn.requests} == {None}


def test_a_mirror_without_the_revision_api_is_pinned_by_its_first_file(server, on_hub):
    server.has_revision_api = False
    server.files["n.gguf"] = server.files["m.gguf"]
    assert "[n.gguf](n.gguf)" in on_hub("card", "hf://owner/repo").stdout
    assert [COMMIT in read.path for read in server.reads(".gguf")] == [False, True]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((403, {"X-Error-Code": "GatedRepo"}), "gated"),
        ((401, {"X-Error-Code": "GatedRepo"}), "gated"),
        ((401,), "private"),
        ((401, {"X-Error-Message": "Invalid credentials in Authorization header"}), "rejects your token"),
        ((404, {"X-Error-Code": "RevisionNotFound"}), "no such revision"),
        ((402,), "allowance"),
    ],
)
def test_each_refusal_has_its_own_message(server, on_hub, fault, words):
    server.faults = [fault]
    done = on_hub("hf://owner/repo")
    assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (2, 1, True)


def test_a_missing_file_and_offline_mode(server, on_hub, tmp_path):
    assert "no such file" in on_hub("hf://owner/repo/absent.gguf").stderr
    server.requests.clear()
    assert "offline" in on_hub("hf://owner/repo", HF_HUB_OFFLINE="1").stderr
    cached = tmp_path / "hf" / "hub" / "models--owner--repo"
    for name, content in (("refs/main", COMMIT.encode()), (f"snapshots/{COMMIT}/m.gguf", PEBBLE.read_bytes())):
        (cached / name).parent.mkdir(parents=True)
        (cached / name).write_bytes(content)
    assert on_hub("hf://owner/repo", HF_HUB_OFFLINE="1").stdout.startswith("# Pebble")
    assert server.requests == []


@pytest.mark.live
def test_the_real_hub():
    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    totals = json.loads(run_process(f"hf://{repository}", "--json").stdout)["totals"]
    assert (totals["tensors"], totals["elements"]) == (272, 134_515_008)


def test_one_bad_remote_file_is_treated_as_a_local_one_is(server, on_hub, run, tmp_path):
    server.files["page.gguf"] = b"<html></html>"
    server.files["s-00001-of-00002.safetensors"] = write_safetensors(tmp_path / "s", {"w": ones(16)}).read_bytes()
    done = on_hub("hf://owner/repo", "--json")
    assert (done.returncode, len(done.stdout.splitlines())) == (2, 2)
    assert "page.gguf: this is a web page" in done.stderr
    assert codes(run(f"{server.url}/s-00001-of-00002.safetensors", "--json").json["warnings"]) == ["missing_shard"]


def test_a_gate_does_not_pass_when_no_weight_could_be_read(server, run):
    server.ignores_ranges = True
    assert run(f"{server.url}/m.gguf", "--stats", "--strict").status == 1


def test_a_listing_that_continues_elsewhere_does_not_take_the_token_along(server, start, on_hub):
    server.next_pages = start()
    server.next_pages.files = server.files = {"a.txt": b"", **server.files}
    assert on_hub("hf://owner/repo").stdout.startswith("# Pebble")
    assert [request.authorization for request in server.next_pages.requests] == [None]


@pytest.mark.parametrize(
    ("faults", "words"), [([(503,)] * 4, "HTTP 503"), ([(200, {}, b"<html>")], "not a list"), ([(401,)], "private")]
)
def test_a_listing_that_fails_is_one_line(server, on_hub, faults, words):
    server.faults = faults
    done = on_hub(f"hf://owner/repo@{COMMIT}")
    assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (2, 1, True)


@pytest.mark.parametrize(
    ("status", "header", "cause"),
    [
        (200, "Content-Length", "a size that no file can have"),
        (206, "Content-Range", "a range that was not asked for"),
        (503, "Retry-After", "HTTP 503"),
        (429, "RateLimit", "rate limit"),
    ],
)
def test_a_number_of_thousands_of_digits_in_a_header(server, run, waits, status, header, cause):
    lead = {"Content-Range": "bytes 0-3/", "RateLimit": "r=0;t="}.get(header, "")
    server.faults = [(status, {header: lead + "9" * 5000, "Connection": "close"}, b"GGUF")] * 4
    result = run(f"{server.url}/m.gguf")
    assert (result.status, result.err.count("\n")) == (2, 1) and cause in result.err


@pytest.mark.parametrize(("offline", "cause"), [("0", "HF_OIDC_RESOURCE is set"), ("1", "offline mode is on")])
def test_a_login_for_ci_outside_ci(on_hub, offline, cause):
    if not hasattr(huggingface_hub.errors, "OIDCError"):
        pytest.skip("this huggingface_hub has no such login")
    outside_ci = {"GITHUB_ACTIONS": "", "HF_OIDC_ID_TOKEN": "", "HF_HUB_OFFLINE": offline}
    done = on_hub("hf://owner/repo", HF_OIDC_RESOURCE="owner/repo", **outside_ci)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr


def test_a_saved_token_that_cannot_be_read(on_hub, tmp_path):
    done = on_hub("hf://owner/repo", HF_TOKEN="", HUGGING_FACE_HUB_TOKEN="", HF_TOKEN_PATH=str(tmp_path))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "saved token" in done.stderr


def test_nothing_is_announced_where_no_weights_will_be_downloaded(capsys):
    with console.weights_meter() as meter:
        meter(0, True)
    assert capsys.readouterr().err == ""
