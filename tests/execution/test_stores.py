from toolkit import ResultStore


def test_a_text_is_read_back_only_in_its_scope(store_path):
    handle = ResultStore(store_path, "ann").keep("a\0é")
    assert [ResultStore(store_path, user).read(handle) for user in ("ann", "bob")] == ["a\0é", None]
