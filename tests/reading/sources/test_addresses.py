import json

import pytest

from tensordoc import TensordocError
from tensordoc.reading.sources import hub
from tensordoc.reading.sources.hub_address import HubAddress, file_of_quant, parse_address
from tensordoc.reading.sources.locate import locate

QUANTS = [
    *("m-Q4_K_M.gguf", "m.q4_k.gguf", "m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m-Q2_K.gguf"),
    *("m-UD-Q2_K.gguf", "m-UD-Q4_K_XL.gguf", "Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf"),
    *("a-Q5_0.gguf", "b-Q5_0.gguf", "m-IQ4_XS.gguf", "Q6_K.md"),
]


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("hf://a/b", ("model", "a/b", "main", "")),
        ("hf://datasets/a/b@refs/pr/3/x/y@z.gguf", ("dataset", "a/b", "refs/pr/3", "x/y@z.gguf")),
        ("hf://a/b@my%2Fbranch/", ("model", "a/b", "my/branch", "")),
        ("hf://a/b:Q4_K_M", ("model", "a/b", "main", "", "Q4_K_M")),
        ("hf://a/b:Q4_K_M@v1", ("model", "a/b", "v1", "", "Q4_K_M")),
        ("hf://a/b?show_file_info=x.gguf", ("model", "a/b", "main", "x.gguf")),
        ("https://huggingface.co/a/b?show_file_info=x", ("model", "a/b", "main", "x")),
        ("https://hf.co/a/b/tree/v1/d?library=x&show_file_info=d%2Fx+y", ("model", "a/b", "v1", "d/x y")),
        ("https://hf.co/a/b/tree/v1/unet", ("model", "a/b", "v1", "unet")),
        ("https://huggingface.co/a/b/blob/main/x%20y.gguf", ("model", "a/b", "main", "x y.gguf")),
        ("https://huggingface.co/a/b/resolve/main/x.gguf?download=true", ("model", "a/b", "main", "x.gguf")),
        ("https://huggingface.co.example.org/a/b/resolve/main/x.gguf", None),
        ("https://huggingface.co/buckets/a/b/resolve/x.gguf", None),
    ],
)
def test_addresses(typed, address):
    assert parse_address(typed) == (address and HubAddress(*address))


@pytest.mark.parametrize("host", ["hf.co", "huggingface.co", "WWW.HuggingFace.co"])
def test_the_scheme_may_be_left_out(monkeypatch, host):
    monkeypatch.setattr(hub, "locate", lambda address: address)
    assert locate(f"{host}/a/b:Q8_0") == HubAddress("model", "a/b", "main", "", "Q8_0")


def test_a_folder_named_like_the_hub_is_a_folder(tmp_path, monkeypatch):
    (tmp_path / "hf.co/a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert not locate("hf.co/a/b")[0].remote


@pytest.mark.parametrize("typed", ["hf://buckets/a/b/m.gguf", "hf://buckets/a", "https://hf.co/buckets/a/b"])
def test_buckets_are_refused_by_name(typed):
    with pytest.raises(TensordocError, match="Hub's buckets"):
        parse_address(typed)


@pytest.mark.parametrize(
    ("tag", "name"),
    [
        ("q4_k_m", "m-Q4_K_M.gguf"),
        ("latest", "m-Q4_K_M.gguf"),
        ("Q4_K", "m.q4_k.gguf"),
        ("F16", "m-F16.gguf"),
        ("Q2_K", "m-Q2_K.gguf"),
        ("UD-Q2_K", "m-UD-Q2_K.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("Q8_0", "Q8_0/m-00001-of-00002.gguf"),
        ("b-Q5_0.gguf", "b-Q5_0.gguf"),
    ],
)
def test_a_tag_picks_one_file(tag, name):
    assert file_of_quant(tag, QUANTS) == name


@pytest.mark.parametrize(
    ("tag", "words"), [("Q5_0", "several files"), ("Q4_XS", "Choose from"), ("Q6_K", "no GGUF")]
)
def test_a_tag_never_guesses(tag, words):
    with pytest.raises(TensordocError, match=words):
        file_of_quant(tag, QUANTS)


def test_only_the_chosen_file_is_read(server, on_hub):
    server.files["m-Q4_0.gguf"] = server.files["m.gguf"]
    for typed in ("hf://owner/repo:q4_0", "hf.co/owner/repo?show_file_info=m-Q4_0.gguf"):
        assert json.loads(on_hub(typed, "--json").stdout)["files"][0]["name"] == "m-Q4_0.gguf"
    assert server.reads("/m.gguf") == []
