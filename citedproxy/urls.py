from django.urls import path

from citedproxy import views

urlpatterns = [
    path("cited/", views.show_conversation, name="cited"),
    path("cited/query/", views.submit_query, name="cited-query"),
    path("settings/cited/", views.edit_settings, name="cited-settings"),
]
