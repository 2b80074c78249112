from django.dispatch import Signal

# Sent with no arguments after a committed change that may have reduced any user's access.
access_revoked = Signal()
