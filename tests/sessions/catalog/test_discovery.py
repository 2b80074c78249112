"""Finding the session that a URL names."""


def test_home_id_beyond_64_bits_is_not_found(owner_client, create_log):
    log = create_log().add_turn("U1", "A1")
    assert owner_client.get(f"/h/{2**64}{log.url}").status_code == 404


def test_list_accepts_or_rejects_a_current_pk_of_any_size(owner_client, create_log):
    create_log().add_turn("U1", "A1")
    for pk in (2**31, 2**63 - 1, 2**63, 2**80):
        assert owner_client.get("/sidebar/", {"current": pk}).status_code in (200, 400)
