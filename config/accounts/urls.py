from django.contrib.auth.views import LogoutView
from django.urls import path

from config.accounts import views
from config.accounts.decorators import team_mode_required

urlpatterns = [
    path("sign-in/", team_mode_required(views.SignInView.as_view()), name="sign-in"),
    path("sign-out/", team_mode_required(LogoutView.as_view()), name="sign-out"),
    path("join/<secret>/", views.accept_invitation, name="join"),
    path(
        "settings/password/",
        team_mode_required(views.PasswordChangeView.as_view()),
        name="password",
    ),
    path("settings/invite/", views.invite_user, name="invite"),
    path("settings/reset-password/", views.reset_password, name="reset-password"),
    path("settings/tokens/", views.manage_tokens, name="tokens"),
]
