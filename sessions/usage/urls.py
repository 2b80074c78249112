from django.urls import path

from sessions.usage import views

urlpatterns = [
    path("usage/", views.show_usage, name="usage"),
    path("settings/prices/", views.manage_prices, name="prices"),
]
