import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from artzoo.core.errors import InputError
from artzoo.core.filesystem import check_overwrite, decode_text, load_or_create_plan, walk_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(text=st.text("ab 1,.\nʃəŋé’−£你"))
@example(text="time,ULx\n0,−1.5\n")
@example(text="# coding: cp1252\né")
def test_unicode_text_round_trips(encoding, text):
    assert decode_text(text.encode(encoding), "source") == text


def test_windows_text_decodes_with_normalised_newlines():
    assert decode_text("café’s\r\n£5\r".encode("cp1252"), "source") == "café’s\n£5\n"


@pytest.mark.parametrize("data", [b"\x81\x8d\x90", b"h\0i\0\0"])
def test_undecodable_text_error_names_the_source(data):
    with pytest.raises(InputError, match="a.txt"):
        decode_text(data, "a.txt")


def test_walk_files_yields_each_visible_file_in_name_order(tmp_path):
    for name in ("b.wav", "a/z.wav", "a/.hidden.wav", ".git/x.wav", "__MACOSX/x.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "cycle").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "a")
    assert list(walk_files(tmp_path)) == [tmp_path / name for name in ("a/z.wav", "b.wav", "link/z.wav")]


def test_walk_files_passes_errors_to_on_error(tmp_path):
    errors = []
    assert list(walk_files(tmp_path / "absent", errors.append)) == []
    assert [type(error) for error in errors] == [FileNotFoundError]
    with pytest.raises(FileNotFoundError):
        list(walk_files(tmp_path / "absent"))


def test_check_overwrite_protects_only_foreign_content(tmp_path):
    path = tmp_path / "a.json"
    path.touch()
    check_overwrite(path, lambda _: False, "a report")
    path.write_text("{}")
    check_overwrite(path, lambda _: True, "a report")
    with pytest.raises(FileExistsError, match="a.json"):
        check_overwrite(path, lambda _: False, "a report")


@pytest.mark.parametrize("build_details", [None, lambda: {"scale": 1}])
def test_plan_resumes_only_with_identical_settings(tmp_path, build_details):
    path, settings = tmp_path / "job" / "plan.json", {"seed": 0, "sizes": (1, 2)}
    plan = load_or_create_plan(path, settings, build_details)
    assert load_or_create_plan(path, settings, build_details) == plan
    with pytest.raises(InputError, match=r"\(seed\)"):
        load_or_create_plan(path, settings | {"seed": 1}, build_details)
    path.write_text("[]")
    with pytest.raises(InputError, match="plan.json"):
        load_or_create_plan(path, settings, build_details)


def test_first_concurrent_plan_is_kept(tmp_path):
    path = tmp_path / "job" / "plan.json"

    def build_details():
        load_or_create_plan(path, {}, lambda: {"scale": 1})
        return {"scale": 2}

    assert load_or_create_plan(path, {}, build_details) == {"asked": {}, "scale": 1}


def test_plan_is_not_created_in_non_empty_directory(tmp_path):
    (tmp_path / "other.txt").touch()
    with pytest.raises(FileExistsError):
        load_or_create_plan(tmp_path / "plan.json", {})
