import json
import re
from collections import namedtuple

import onnx
import pytest

import tensordoc
from tensordoc.analysis.metadata import paths
from tensordoc.analysis.metadata.redaction import redact, redact_value

from helpers.builders import codes, document, ones, raw_safetensors, write_gguf, write_layout, write_safetensors
from helpers.onnx_files import node, write_onnx

SECRET = "Zx81Qw83Er85Ty87Ui89Op91As93Df"
LEAKS = {
    "wandb_api_key": SECRET,
    "ss_huggingface_token": SECRET,
    "ot_config": json.dumps({"secrets": {"cloud": [{"password": SECRET}]}}),
    "twice": json.dumps({"inner": json.dumps({"apiKey": SECRET})}),
    "ss_training_comment": f"used hf_{SECRET} to upload",
    "command": f"train.py --wandb_api_key {SECRET} --steps 3",
    "toml": f'steps = 3\nhuggingface_token = "{SECRET}"',
    "yaml": f"steps: 3\npassword: {SECRET}",
    "spaces": f"{{'password': 'one {SECRET} two'}}",
    "commas": f"password=a,b&{SECRET} next",
    "nested": json.dumps({"secrets": {"hf": SECRET}}),
    "api_key_2": SECRET,
    "cfg": json.dumps({"logging": {"wandb": {"key": SECRET}}}),
    "wandb": json.dumps([{"key": SECRET}]),
    "accounts": json.dumps({"keys": {"openai": SECRET}}),
    "hyper_parameters.secrets.db": SECRET,
    "cfg/credentials/db/0": SECRET,
    "SECRETS__DB": SECRET,
    "deep": json.dumps({"secrets": {"a" * 100: {"b": {"sep_token": SECRET}}}}),
    "password (2)": SECRET,
    "indented yaml": f"logging:\n  wandb:\n    project: a\n    key: {SECRET}\nsteps: 3",
    "yaml list": f"secrets:\r\n- a\r\n- {SECRET}\r\nsteps: 3",
    "flag": f"upload --token {SECRET}",
    f"my_hf_{SECRET}": "as a key",
    "repr": f"{{'api_key': '{SECRET}'}}",
    "cut_short": f'{{"access_token": "{SECRET}", "more": ',
    "modelspec.description": f"https://me:{SECRET}@example.org/x",
    **{
        f"after {escape}": f"login{escape}hf_{SECRET}"
        for escape in (r"\n", r"\t", r"\x0a", r"\u000a", "%20", "\x1b[0m")
    },
    "glued": f"tokenhf_{SECRET}abcd",
    "escaped yaml": rf"steps: 3\npassword: {SECRET}",
    "data": f"data: my set, hf_{SECRET}",
    "data uri": f"data:text/plain;base64,AAAA hf_{SECRET}",
    "data.password": f"data:image/png;base64,{SECRET}",
    "repeated": f'{{"k": "hf_{SECRET}", "k": 1}}',
    "repeated name": f'[{{"a": {{"password": "{SECRET}", "password": null}}, "a": 1}}]',
    "argv": json.dumps(["train.py", "--wandb_api_key", SECRET]),
    "tokenizer.hf_token": SECRET,
    "tokenizer.ggml.pre": f"hf_{SECRET}",
    "chat_template_kwargs": json.dumps({"api_key": SECRET, "x": "{{"}),
    "chat_template": f"{{{{ messages }}}} hf_{SECRET}",
    "tokenizer.chat_template.tools": f"{{% set api_key = '{SECRET}' %}}",
}
HARMLESS = {
    "tokenizer.ggml.bos_token": "<s>",
    "ss_keep_tokens": "1",
    "ss_max_token_length": "225",
    "modelspec.trigger_phrase": "sk-style-portrait-of-a-woman",
    "instance_token": "ohwx",
    "cfg": json.dumps({"wandb": {"project": "a"}, "data": {"key": "image"}, "secretary": {"name": "b"}}),
    "yaml": "secrets:\n  db: null\ndata:\n  key: image\n",
    "wandb_api_key": "None",
    "ss_tag_frequency": json.dumps({"a": {"password": 3, "secret": 1}}),
    "ss_training_comment": "the secret: patience",
    "modelspec.thumbnail": "data:image/png;base64,AAAA/AKIAABCDEFGHIJKLMNOP+/home/a/b==",
    "run": "rlhf_0123456789abcdef0123456789abcdef",
    "argv": json.dumps(["--use_auth_token", "--steps", "3"]),
    "tokenizer.chat_template": "{{ 'password: ' + word + '[/INST][/TOOL] see /mnt/data/x' }} api_key=key",
    "tokenizer.image_token": "image_placeholder_token_1",
}


@pytest.fixture
def model(tmp_path):
    return lambda metadata, name="m": write_safetensors(tmp_path / name, {"w": ones(2)}, metadata)


@pytest.mark.parametrize("key", LEAKS)
def test_a_secret_is_masked_in_every_output(model, run, key):
    path, other = model({key: LEAKS[key]}), model({key: "other"}, "other")
    for arguments in (["--markdown"], ["--html"], ["--json"], ["--text"]):
        for result in (run(path, *arguments), run("diff", path, other, *arguments)):
            assert SECRET not in result.out + result.err
            assert "still holds it" in result.err
    assert SECRET in run(path, "--json", "--no-redact").out


def test_a_secret_in_a_gguf_array(tmp_path, run):
    path = write_gguf(
        tmp_path / "m.gguf", metadata={"arguments": [f"hf_{SECRET}", *"abcdefghijklmnopqrs", f"hf_{SECRET}"]}
    )
    assert SECRET not in run(path, "--json", "--json-array").out + run(path).out


def test_what_only_sounds_secret_is_left_alone(model):
    report = document(model(HARMLESS))
    assert {key: entry["value"] for key, entry in report["metadata"].items()} == HARMLESS
    assert codes(report["warnings"]) == []


@pytest.mark.parametrize(
    "value",
    [
        "/home/jo smith/base.ckpt",
        "C:\\Users\\jo smith\\base.ckpt",
        "--out C:\\Users\\Ann jo smith\\base.ckpt",
        str({"dir": "C:\\home\\base.ckpt"}),
        "model:/home/jo/a.txt:/home/jo/base.ckpt",
        "merged from /home/jo/base.ckpt and more",
        json.dumps({"/home/jo/base.ckpt": {"path": "D:/jo/base.ckpt"}}),
    ],
)
def test_absolute_paths_are_cut_in_what_gets_published(model, run, value):
    path = model({"ss_sd_model_name": value})
    for output in ("--markdown", "--html", "--json"):
        text = run(path, output).out
        assert "base.ckpt" in text
        assert not any(part in text for part in ("jo/", "jo smith", "home"))
    assert run(path, "--json", "--no-redact").json["metadata"]["ss_sd_model_name"]["value"] == value
    assert run(path, "--no-redact").out != run(path).out


def test_urls_and_repository_names_are_not_paths(model, run):
    markdown = run(model({"a": "https://example.org/a/b", "b": "owner/name", "c": "/imagine and/or"})).out
    assert all(f"`{text}`" in markdown for text in ("https://example.org/a/b", "owner/name", "/imagine and/or"))


def test_the_title_is_never_a_path(tmp_path, run):
    assert run(write_gguf(tmp_path / "m.gguf", metadata={"general.name": "/home/jo/llama-7b/"})).out.startswith(
        "# llama-7b\n"
    )


def test_a_secret_in_a_config(tmp_path, run):
    config = {"base_model_name_or_path": f"https://me:{SECRET}@example.org/a"}
    path = write_layout(
        tmp_path / "m", {"q.lora_A.weight": (2, 8), "q.lora_B.weight": (8, 2)}, adapter_config=config
    )
    results = run(path, "--json"), run(path), run("card", path)
    assert all(SECRET not in result.out and "adapter_config.json" in result.err for result in results)


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        (r"C:\Users\jo\[XL] model.ckpt", "[XL] model.ckpt"),
        (r"C:\Users\jo\(old) x.ckpt", "(old) x.ckpt"),
        (r"C:\Users\O'jo\James' models\x.ckpt", "x.ckpt"),
        (r"C:\Users\Smith, Jo\#1\x.ckpt", "x.ckpt"),
        (r"\\?\C:\Users\jo\x.ckpt", "x.ckpt"),
        (r"\\nas\jo\x.ckpt and \Users\jo\y", "x.ckpt and y"),
        (str([r"C:\jo\a.ckpt", "rel/b.ckpt", r"\\nas\jo\c"]), "['a.ckpt', 'rel/b.ckpt', 'c']"),
        (r"C:\jo\a.ckpt, /home/jo/b.ckpt", "a.ckpt, b.ckpt"),
        (r"one\nC:\Users\jo\x two", r"one\nx two"),
        ("from /home/jo/[XL] x.ckpt", "from [XL] x.ckpt"),
        ("from /home/o'jo/x and /home/jo smith/y", "from x and y"),
        ("from /mnt/models (old)/jo/x", "from x"),
        ("from /mnt/my old disk/jo/x", "from x"),
        ("from /mnt/a - b/jo/x", "from x"),
        ("from /home//jo/x, ~jo/m/y or file:///home/jo/z", "from x, y or z"),
        ("sqlite:////home/jo/runs/x.db", "x.db"),
        ("--storage=sqlite+aiosqlite:////srv/jo/x.db?timeout=5", "--storage=x.db?timeout=5"),
        ("unix:///home/jo/x, duckdb:///~/jo/y and jdbc:sqlite:/home/jo/z", "x, y and jdbc:sqlite:z"),
        (r"sqlite:///C:\Users\jo\x.db", "sqlite:///x.db"),
        ("sftp://me@nas:22/home/jo/x and //home/jo/y", "x and y"),
        ("sqlite:///x.db s3://bucket/runs/x", "sqlite:///x.db s3://bucket/runs/x"),
        (r"one\n/data/jo/x", r"one\nx"),
        ("[base]/home/jo/x <b>/Users/jo/y</b> cc -I/opt/jo/z", "[base]x <b>y</b> cc -Iz"),
        ("'/a/jo/x' '/b/jo/y'", "'x' 'y'"),
        ("see /a/jo/x and/or owner/name", "see x and/or owner/name"),
        ("https://example.org/home/jo/x </a></b> 1/2/3", "https://example.org/home/jo/x </a></b> 1/2/3"),
    ],
)
def test_each_path_is_cut_to_its_last_part(text, cut):
    assert paths.cut("", text) == cut


def test_a_template_loses_a_home_folder_in_a_url():
    assert paths.cut_certain("", "{{ 'sqlite:////home/jo/x.db' }}") == "{{ 'sqlite:x.db' }}"


@pytest.mark.parametrize("key", ["modelspec.title", "general.license", "modelspec.architecture", "chat_template"])
def test_no_section_shows_a_path(model, run, key):
    path = model({key: "{{ tuned }} from /home/someone/models/x"})
    for arguments in (["--markdown"], ["--html"], ["--text"], ["card"]):
        assert "someone" not in run(*arguments, path).out


@pytest.mark.parametrize("name", ["config", "adapter_config", "tokenizer_config"])
@pytest.mark.parametrize("output", ["--markdown", "--html", "--json", "--text"])
def test_a_diff_redacts_every_sidecar(tmp_path, run, name, output):
    def write(side, token):
        config = {
            "name_or_path": f"/home/someone/run{side}",
            "use_auth_token": token,
            "added_tokens_decoder": {"1": {"content": f"hf_{token}"}},
            "chat_template": [{"name": "a", "template": f"{{{{ 'hf_{token} /home/someone/{side}' }}}}"}],
        }
        return write_layout(tmp_path / side / "m", {"w": (16,)}, **{name: config})

    result = run("diff", write("1", None), write("2", SECRET), output)
    assert not any(part in result.out + result.err for part in (SECRET[:12], "someone"))
    assert ("run2" in result.out, f"in {name}.json" in result.err) == (True, True)


def test_a_diff_redacts_the_items_of_arrays(tmp_path, run):
    words = list("abcdefghijklmnopqrs")
    sides = [
        write_gguf(tmp_path / f"{n}.gguf", metadata={"tokenizer.sources": [*words, last]})
        for n, last in enumerate((f"hf_{SECRET}", "/home/someone/x"))
    ]
    assert "'[redacted]' to 'x'" in run("diff", *sides, "--json").out
    assert "someone" in run("diff", *sides, "--json", "--no-redact").out


def test_repeated_keys_and_the_warnings_that_quote_them(tmp_path, run):
    pairs = f'"api_key": "", "api_key": "{SECRET}", "hf_{SECRET}": 1, "/home/someone/password": "{SECRET}"'
    (tmp_path / "m").write_bytes(raw_safetensors(f'{{"__metadata__": {{{pairs}}}}}'))
    result = run(tmp_path / "m")
    assert "metadata_not_string" in result.err
    assert not any(part in result.out + result.err for part in (SECRET, "someone"))


def test_a_new_sidecar_is_redacted_without_being_listed(model):
    checkpoint = tensordoc.read(model(None))
    later = namedtuple("Later", [*checkpoint._fields, "processor_config", "prompt"])
    redacted, (warning,), _ = redact(later(*checkpoint, {"api_key": SECRET, "a": "/home/jo/x"}, f"hf_{SECRET}"))
    assert redacted[-2:] == ({"api_key": "[redacted]", "a": "x"}, "[redacted]")
    assert "processor_config.json:api_key and prompt" in warning.message


def test_a_template_and_a_vocabulary_keep_their_slashes(model):
    checkpoint = tensordoc.read(model(HARMLESS))._replace(tokenizer_config={"special_tokens": ["/a/b", "key=1"]})
    assert redact(checkpoint).checkpoint == checkpoint


@pytest.mark.parametrize(
    "opening",
    [
        f"/home/jo.doe/runs/hf_{SECRET}",
        f"/mnt/c/Users/jo.doe/api_key={SECRET}",
        f"/C:\\Users\\jo.doe\\runs/https://me:{SECRET}@host",
    ],
)
@pytest.mark.parametrize("is_in_scopes", [False, True])
def test_the_names_of_onnx_nodes(tmp_path, run, opening, is_in_scopes):
    weights = {f"onnx::MatMul_{n}": ones(4, 4) for n in range(2)}
    nodes = [
        node("MatMul", ["x", name], [f"y{n}"], f"{opening}/layers.{n}/fc/MatMul") for n, name in enumerate(weights)
    ]
    for n, each in enumerate(nodes if is_in_scopes else ()):
        each.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str([f"{opening}/layers.{n}.fc", "linear"]))
    path, other = (
        write_onnx(tmp_path / "m.onnx", nodes, weights),
        write_onnx(tmp_path / "b.onnx", [], {"w": ones(2)}),
    )
    commands = [[path, f"--{output}"] for output in ("markdown", "html", "json", "text")]
    commands += [["diff", other, *command] for command in commands]
    for command in [*commands, ["card", path], ["list", tmp_path, "--json"]]:
        result = run(*command)
        assert result.out and not re.search(rf"(?i)\bdoe\b|{SECRET[:8]}", result.out + result.err), command
    report = document(path)
    assert "Block 1" in report["tensors"]["onnx::MatMul_1"]["label"]
    assert ("secret" in codes(report["warnings"])) == ("hf_" in opening)


@pytest.mark.parametrize("login", ["jdoe:hunter2", "jdoe@example.org:hunter2", "jdoe:hun@ter2", ":hunter2"])
def test_a_login_in_an_address_is_masked_whole(login):
    assert redact_value("url", f"see https://{login}@example.org/x") == "see https://[redacted]@example.org/x"


def test_json_hides_the_paths_that_markdown_hides_and_both_say_where_they_are(tmp_path, run):
    metadata = {"ss_vae_name": "/home/jdoe/vae.pt", "ss_steps": "10"}
    path = write_layout(
        tmp_path / "model.safetensors", {"a": (2,)}, metadata, config={"_name_or_path": "/home/jdoe/m"}
    )
    assert not any("jdoe" in run(path, flag).out for flag in ("--json", "--markdown", "--html", "--text"))
    hidden, shown = run(path, "--json").json, run(path, "--json", "--no-redact").json
    assert (hidden["filename"], shown["metadata"]["ss_vae_name"]["value"]) == (str(path), "/home/jdoe/vae.pt")
    [note] = [note["message"] for note in hidden["notes"] if note["code"] == "private_paths"]
    assert "in ss_vae_name and config.json:_name_or_path." in note
    assert (hidden["notes"], run(path, "--strict").status) == (shown["notes"], 0)


def test_whole_arrays_lose_their_paths(tmp_path, run):
    path = write_gguf(tmp_path / "m.gguf", metadata={"imatrix.datasets": ["a"] * 300 + ["/home/jdoe/wiki.txt"]})
    assert run(path, "--json", "--json-array").json["metadata"]["imatrix.datasets"]["value"][-1] == "wiki.txt"


@pytest.mark.parametrize("key", ["doc_string", "pkg.torch.onnx.stack_trace"])
def test_the_source_paths_in_onnx_nodes_are_noted(tmp_path, run, key):
    trace = 'File "/home/jdoe/work/net.py", line 7, in forward'
    node = onnx.helper.make_node("Relu", ["x"], ["y"], doc_string=trace if key == "doc_string" else None)
    if key != "doc_string":
        node.metadata_props.add(key=key, value=trace)
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [])), tmp_path / "m.onnx")
    result = run(tmp_path / "m.onnx", "--json")
    assert (f"in its nodes' {key}." in result.out, "jdoe" in result.out) == (True, False)
