"""Django's settings, from the environment. `DESK_PUBLIC_URL` turns local mode into team mode."""

import hashlib
import os
import secrets
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from config import limits
from config.environment import read_environment
from config.server.roles import ProcessRole, get_process_role

ENVIRONMENT = read_environment()
DSH_HOME = ENVIRONMENT.dsh_home
# Paths relative to DSH_HOME that can contain API keys.
DSH_SECRETS = (".credentials.yaml", ".env", "settings.yaml", "cordis.patch.yml", "profiles")
DATA_DIR = ENVIRONMENT.desk_data_dir
CACHE_DIR = DATA_DIR / "cache"
PUBLIC_URL = ENVIRONMENT.desk_public_url
TEAM_MODE = bool(PUBLIC_URL)

DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
DATA_DIR.chmod(0o700)
CACHE_DIR.mkdir(exist_ok=True)

_key_file = DATA_DIR / "secret-key"
with FileLock(DATA_DIR / "secret-key.lock"):
    if not _key_file.exists() or not _key_file.stat().st_size:
        _key_file.write_text(secrets.token_urlsafe(50))
    SECRET_KEY = _key_file.read_text()

# templates/, static/ and locale/ are inside the package in a wheel, and next to it in a checkout.
_package_directory = Path(__file__).parent
_asset_directory = (
    _package_directory if (_package_directory / "templates").is_dir() else _package_directory.parent
)

INSTALLED_APPS = [
    "config.accounts",
    "sessions",
    "quotes",
    "citedproxy",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "config.server.middleware.free_large_requests",
    "config.server.middleware.SelectiveGZipMiddleware",
    "config.assets.serve_minified_assets",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "config.accounts.middleware.SignInMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "config.server.middleware.activate_time_zone",
    "config.server.errors.ErrorResponseMiddleware",
]
ROOT_URLCONF = "config.urls"
# A dotted path, because `citedproxy` must not import `sessions`.
CITED_PLUGIN_SETTINGS_READER = "sessions.views.settings.read_cited_plugin_settings"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_asset_directory / "templates"],
        "OPTIONS": {
            "loaders": [
                (
                    "django.template.loaders.cached.Loader",
                    [
                        "config.template_loader.Loader",
                        "django.template.loaders.app_directories.Loader",
                    ],
                )
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "config.server.middleware.get_page_context",
            ],
            "builtins": [
                "django.templatetags.i18n",
                "django.templatetags.static",
                "sessions.templatetags.constant_tags",
                "sessions.templatetags.desk",
            ],
        },
    }
]

_database: Any = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": DATA_DIR / "desk.sqlite3",
    "CONN_MAX_AGE": None,
}
if _database_url := ENVIRONMENT.database_url.get_secret_value():
    _database = dj_database_url.parse(_database_url)
IS_MULTIPROCESS = TEAM_MODE and "postgresql" in _database["ENGINE"]
# The web workers divide these, so that Desk stays within PostgreSQL's default of 100 connections.
REQUEST_THREAD_COUNT = max(4, 36 // ENVIRONMENT.desk_readers) if IS_MULTIPROCESS else 36
if "postgresql" in _database["ENGINE"]:
    if not find_spec("psycopg"):
        raise ImproperlyConfigured(
            "DATABASE_URL names PostgreSQL, but its driver is not installed. Unset DATABASE_URL to "
            "use SQLite, or reinstall Desk with: uv tool install --force '.[postgres]'"
        )
    _pool_sizes = {ProcessRole.WEB: REQUEST_THREAD_COUNT + 2, ProcessRole.AGENT: 30}
    _pool_size = _pool_sizes.get(get_process_role(), 40)
    _options = _database.setdefault("OPTIONS", {})
    _options["pool"] = {"min_size": 2, "max_size": _pool_size}
    # The planner overestimates recursive queries: it compiled a 2 ms query for 70 ms, every time.
    _options["options"] = f"-c jit=off {_options.get('options', '')}"
    _database["CONN_HEALTH_CHECKS"] = True
if "sqlite" in _database["ENGINE"]:
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        # Without secure_delete, deleted text stays in the file's free pages.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON",
    } | _database.get("OPTIONS", {})
DATABASES = {"default": _database}

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend"]
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "sessions"
LOGOUT_REDIRECT_URL = "sign-in"
CSRF_FAILURE_VIEW = "config.accounts.views.handle_csrf_failure"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

# Cookies are not scoped by port, so their names include an installation id.
_installation_id = hashlib.sha256(os.fsencode(DATA_DIR) + PUBLIC_URL.encode()).hexdigest()[:10]
SESSION_COOKIE_NAME = f"desk_{_installation_id}_session"
CSRF_COOKIE_NAME = f"desk_{_installation_id}_csrf"
LANGUAGE_COOKIE_NAME = f"desk_{_installation_id}_language"
TIME_ZONE_COOKIE_NAME = "desk_time_zone"
SESSION_COOKIE_AGE = 30 * 24 * 3600
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.MAX_FORM_BYTES
SECURE_CSP = {
    "default-src": ["'self'"],
    "style-src-attr": ["'unsafe-inline'"],  # aligned MathML
    "object-src": ["'none'"],
    "base-uri": ["'none'"],
    "form-action": ["'self'"],
    "frame-ancestors": ["'none'"],
}

_public_url_parts = urlsplit(PUBLIC_URL)
URL_PREFIX = _public_url_parts.path
if TEAM_MODE:
    ALLOWED_HOSTS += [_public_url_parts.hostname or ""]
    CSRF_TRUSTED_ORIGINS = [f"https://{_public_url_parts.netloc}"]
    FORCE_SCRIPT_NAME = URL_PREFIX or None
    SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = LANGUAGE_COOKIE_PATH = f"{URL_PREFIX}/"
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = LANGUAGE_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = _public_url_parts.netloc
    SECURE_REDIRECT_EXEMPT = [r"healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = False
    # HSTS for subdomains and preloading affect other hosts, so they are left to the operator.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

    INSTALLED_APPS += ["axes"]
    MIDDLEWARE += ["config.accounts.rate_limit.limit_rate", "axes.middleware.AxesMiddleware"]
    MIDDLEWARE[:0] = [
        "config.accounts.revocation.end_streams",
        "config.accounts.redaction.restrict_invitation_referrer",
    ]
    AUTHENTICATION_BACKENDS.insert(0, "axes.backends.AxesStandaloneBackend")
    AXES_FAILURE_LIMIT = limits.MAX_SIGN_IN_FAILURES
    AXES_COOLOFF_TIME = timedelta(minutes=limits.SIGN_IN_COOL_OFF_MINUTES)
    AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
    AXES_RESET_ON_SUCCESS = True
    AXES_LOCKOUT_CALLABLE = "config.server.errors.handle_lockout"
    AXES_VERBOSE = False

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [_asset_directory / "locale"]
TIME_ZONE = "UTC"

STATIC_URL = f"{URL_PREFIX}/static/"
STATICFILES_DIRS = [_asset_directory / "static"]
WHITENOISE_USE_FINDERS = True
WHITENOISE_STATIC_PREFIX = "/static/"
WHITENOISE_ALLOW_ALL_ORIGINS = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "config.accounts.redaction.RedactingFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "filters": {"corruption": {"()": "config.database.CorruptionLogFilter"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": "plain",
            "filters": ["corruption"],
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING" if TEAM_MODE else "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        "django.security.RequestDataTooBig": {"level": "CRITICAL"},
        "config.accounts": {"level": "INFO" if TEAM_MODE else "WARNING"},
        "uvicorn": {"level": "WARNING" if TEAM_MODE else "ERROR"},
    },
}
