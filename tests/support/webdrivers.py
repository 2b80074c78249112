"""Starts Firefox and WebKit for Selenium. Neither contacts anything but the server under test."""

import contextlib
import os
import shutil
import subprocess

import psutil
from selenium import webdriver
from selenium.webdriver.common.proxy import Proxy, ProxyType
from selenium.webdriver.remote.client_config import ClientConfig

from tests.support.server import USER_HOME

WINDOW_WIDTH, WINDOW_HEIGHT = 1440, 900
COMMAND_TIMEOUT_SECONDS = 120
# geckodriver's defaults already disable updates, Safe Browsing, studies and the first-run pages.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,  # the server's address needs no lookup
    "network.trr.mode": 5,  # no DNS over HTTPS
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.primaryPointerCapabilities": 6,  # a mouse (fine pointer and hover), although headless
}


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


def is_firefox_installed():
    return bool(find_firefox() and shutil.which("geckodriver"))


def is_webkit_installed():
    return bool(shutil.which("WebKitWebDriver") and shutil.which("Xvfb"))


@contextlib.contextmanager
def launch_firefox(directory, **preferences):
    """Yield a driver of headless Firefox. Its profile and the driver's log are in `directory`."""
    options = webdriver.FirefoxOptions()
    options.binary_location = find_firefox()
    options.add_argument("--headless")
    for name, value in (FIREFOX_PREFERENCES | preferences).items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(
        shutil.which("geckodriver"),
        service_args=["--profile-root", str(directory)],
        log_output=str(directory / "geckodriver.log"),
        env=_build_environment(MOZ_REMOTE_SETTINGS_DEVTOOLS="1", MOZ_CRASHREPORTER_DISABLE="1"),
    )
    with _open_session(service, options) as driver:
        yield driver


@contextlib.contextmanager
def launch_webkit(directory, **variables):
    """Yield a driver of WebKitGTK's MiniBrowser, which has no background networking."""
    with _start_display() as display:
        service = webdriver.WebKitGTKService(
            shutil.which("WebKitWebDriver"),
            log_output=str(directory / "webkit.log"),
            env=_build_environment(
                DISPLAY=display,
                GDK_BACKEND="x11",
                GIO_USE_PROXY_RESOLVER="dummy",
                GSETTINGS_BACKEND="memory",
                NO_AT_BRIDGE="1",
                WEBKIT_DISABLE_COMPOSITING_MODE="1",  # software OpenGL is slower
                **variables,
            ),
        )
        with _open_session(service, webdriver.WebKitGTKOptions()) as driver:
            yield driver


def _build_environment(**variables):
    """Return an environment without the user's proxy, session bus or browser settings."""
    return {"PATH": os.environ["PATH"], "HOME": USER_HOME, "LANG": "C.UTF-8", **variables}


@contextlib.contextmanager
def _start_display():
    """Start an X server, which has its own clipboard, and yield its `DISPLAY`."""
    screen = f"{WINDOW_WIDTH}x{WINDOW_HEIGHT}x24"
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", screen]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            display_number = process.stdout.readline().strip()
            assert display_number, "Xvfb exited before it opened a display"
            yield f":{display_number}"
        finally:
            process.terminate()


@contextlib.contextmanager
def _open_session(service, options):
    """Start `service` and connect with `Remote`, which never runs Selenium Manager."""
    service.start()
    try:
        config = ClientConfig(
            service.service_url,
            proxy=Proxy({"proxyType": ProxyType.DIRECT}),
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        with webdriver.Remote(service.service_url, options=options, client_config=config) as driver:
            driver.set_window_size(WINDOW_WIDTH, WINDOW_HEIGHT)
            yield driver
    finally:
        # A browser whose session failed to start or to quit would outlive its driver.
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in psutil.Process(service.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        service.stop()
