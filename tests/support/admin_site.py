"""Requests to the Django admin site."""


def save_user(team, user, **changes):
    """Submit the admin site's form for `user`, as the administrator."""
    user.refresh_from_db()
    names = ("username", "is_active", "is_superuser", "agent_directories")
    fields = {name: getattr(user, name) for name in names} | changes
    return team.create_client("administrator").post(
        f"/admin/accounts/user/{user.pk}/change/", fields
    )
