"""Views for the live output of commands, and for the list of background jobs."""

from django.http import HttpResponse
from django.shortcuts import render

from config.accounts.middleware import AuthenticatedRequest
from sessions.delivery import jobs
from sessions.forms.jobs import JobForm
from sessions.models import Session
from sessions.views.decorators import session_view


@session_view("GET")
def list_jobs(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    context = {"session": session, "listing": jobs.build_job_listing(request.user, session)}
    response = render(request, "sessions/jobs.html", context)
    response["Cache-Control"] = "no-store"
    return response


@session_view("POST")
def stop_job(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    jobs.stop_job(request.user, session, JobForm(request.POST).get_cleaned_data()["job"])
    return HttpResponse(status=204)
