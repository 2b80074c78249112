from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from django.views.i18n import set_language

admin.autodiscover()  # not in AppConfig.ready(), which would slow the start of every command


@login_not_required
def check_health(request: HttpRequest) -> HttpResponse:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return HttpResponse("ok", content_type="text/plain")


handler400 = "config.server.errors.handle_bad_request"
handler403 = "config.server.errors.handle_permission_denied"
handler404 = "config.server.errors.handle_not_found"
handler500 = "config.server.errors.handle_server_error"
urlpatterns = [
    path("", include("sessions.urls")),
    path("", include("config.accounts.urls")),
    path("", include("citedproxy.urls")),
    path("settings/language/", set_language, name="language"),
    path("healthz", check_health, name="health"),
    path("admin/", admin.site.urls),
]
