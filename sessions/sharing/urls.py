from django.urls import path

from sessions.sharing import views

# Relative to the URL of a session.
session_patterns = [
    path("share/", views.manage_shares, name="share"),
    path("remove/", views.remove_session, name="remove"),
    path("pull/", views.pull_session, name="pull"),
]

urlpatterns = [
    path("push/offer/", views.offer_push, name="push-offer"),
    path("push/parts/<digest>/", views.upload_part, name="push-part"),
    path("push/commit/", views.commit_push, name="push-commit"),
]
