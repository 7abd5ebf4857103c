import pytest

from helpers.builders import table_rows

CLEAN = 'File,PPL,Notes\nm-Q4_0.gguf,"1,50",a|*b*\nQ8_0,007,\n'


@pytest.fixture
def card(quant, tmp_path, run):
    quant("m-Q4_0.gguf")
    quant("big/m-UD-Q8_0.gguf", "Q8_0", split_max_tensors=1)

    def make(text, *flags, encoding="utf-8"):
        (tmp_path / "own.csv").write_bytes(text.encode(encoding))
        return run("card", tmp_path, "--columns", tmp_path / "own.csv", *flags)

    return make


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\nResults, March, 2025;;\n;;\nFile;PPL;Notes\n\nM-q4_0.GGUF;1,50;a|*b*\nud-q8_0;007\n;;\n",
        "\tFile\tPPL\tNotes\t\n\t m-Q4_0 \t1,50\ta|*b*\t\n\tbig\\m-UD-Q8_0-00001-of-00002.gguf\t007\t\t\n",
        "Measured on,one,two,three\n" + CLEAN.replace("Q8_0", "m-UD-Q8_0.gguf"),
    ],
)
def test_a_file_is_taken_as_spreadsheets_save_it(card, text):
    result = card(text, "--strict")
    rows = [row[-2:] for row in table_rows(result.out) if row[0] == "File" or ".gguf" in row[0]]
    assert (result.status, rows) == (0, [["PPL", "Notes"], ["1,50", "a|*b*"], ["007", ""]])


def test_rows_that_cannot_be_used_are_named(card, quant):
    quant("m-Q4_0-v2.gguf")
    result = card("File,PPL\nQ2_K,91.1\nQ4_0,92.2\nQ8_0,93.3\nUD-Q8_0,94.4\n", "--strict")
    assert [number in result.out for number in ("91.1", "92.2", "93.3", "94.4")] == [False, False, True, False]
    assert 'Line 2, "Q2_K", matches no file' in result.err
    assert 'Line 3, "Q4_0", matches several files (m-Q4_0-v2.gguf and m-Q4_0.gguf)' in result.err
    assert ('Line 5, "UD-Q8_0", is a second row' in result.err, result.status) == (True, 1)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "no header"),
        ("Q4_0,1\nQ8_0,2\n", "utf-8", "no header"),
        ("File,PPL\nQ4_0,1,50\n", "utf-8", "line 2 has more cells"),
        ('File,Notes\nQ4_0,"open\nQ8_0,x\n', "utf-8", "quote"),
        (CLEAN, "utf-16", "not UTF-8"),
    ],
)
def test_an_unclear_file_stops_the_card(card, text, encoding, cause):
    result = card(text, encoding=encoding)
    assert (result.status, result.out, cause in result.err, result.err.count("\n")) == (2, "", True, 1)


@pytest.mark.parametrize("flag", ["--readme", "--summary"])
def test_the_file_is_never_written(card, tmp_path, flag):
    assert (card(CLEAN, flag, tmp_path / "own.csv").status, (tmp_path / "own.csv").read_text()) == (2, CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        'PPL,File,Notes\n"1,50",m-Q4_0.gguf,a|*b*\n007,Q8_0\n',
        "PPL;Notes;File\n1,50;a|*b*;Q4_0\n007;;Q8_0\n",
        CLEAN.replace("Notes", "Notes" + " " * 100_000),
    ],
    ids=["second", "last", "spaces"],
)
def test_the_names_may_be_in_any_column(card, text):
    assert card(text, "--strict") == card(CLEAN, "--strict")


def test_a_run_of_spaces_is_one_space(card):
    assert "| a b " in card("File,Note\nQ4_0,a" + " " * 100_000 + "b\n").out


def test_a_table_that_names_no_file_is_not_shown(card):
    result = card("owner,address\njdoe,jdoe@example.org\n")
    assert (result.status, "No row names a file" in result.err) == (0, True)
    assert not any(text in result.out + result.err for text in ("jdoe", "owner"))


def test_cells_are_redacted(card):
    token = "hf_" + "Ab" * 17
    text = f"File,Data,password\nQ4_0,/home/jdoe/wiki.txt,hunter2\n{token},1\n"
    result = card(text)
    assert "wiki.txt" in result.out
    assert not any(secret in result.out + result.err for secret in ("jdoe", "hunter2", "AbAb"))
    assert "jdoe" in card(text, "--no-redact").out
