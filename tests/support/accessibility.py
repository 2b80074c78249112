"""Accessibility checks with axe-core."""

from axe_playwright_python.sync_playwright import Axe


def find_serious_violations(page):
    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
