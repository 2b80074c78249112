"""The parameters of the settings section for approval rules."""

from sessions.forms.fields import LenientForm, LenientIntegerField, RawTextField


class ApprovalRuleForm(LenientForm):
    """Removes the rule with primary key `remove`, or else adds `rule` to `workspace`."""

    remove = LenientIntegerField(default=None)
    workspace = RawTextField()
    rule = RawTextField()

    def clean_workspace(self) -> str:
        """Strip the quotes that Windows adds to a copied path."""
        return str(self.cleaned_data["workspace"]).strip().strip('"')
