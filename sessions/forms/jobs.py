"""The parameters of the job views."""

from config.forms import ParameterForm, SanitizedTextField


class JobForm(ParameterForm):
    job = SanitizedTextField()
