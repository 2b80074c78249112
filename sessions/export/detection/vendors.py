"""Find keys by the format that their issuer gives them, whatever the text around them."""

import re
from collections.abc import Iterator

from sessions.export.detection.finding import Finding
from sessions.export.detection.words import is_random

_FORMATS = frozendict(
    {
        "API Key": r"sk-[\w-]{20,}(?:\.[\w-]{16,})?",
        "Alibaba Cloud Access Key": r"LTAI[A-Za-z0-9]{12,}|STS\.[A-Za-z0-9]{20,}",
        "Tencent Cloud Secret ID": r"[AI]KID[\w-]{13,}",
        "Volcengine Access Key": r"AK[LT][TP][\w-]{18,}",
        "Baidu Cloud Key": r"(?:bce-v3/)?ALTAK-?[A-Za-z0-9]{12,}(?:/[0-9a-f]{20,})?",
        "Huawei Cloud Access Key": r"HPUA[A-Z0-9]{16}",
        "JD Cloud Access Key": r"JDC_[A-Z0-9]{24,}",
        "Zhipu API Key": r"[0-9a-f]{32}\.[A-Za-z0-9]{16}(?![\w.])",
        "ModelScope Token": r"ms-[0-9a-f]{8}-[0-9a-f-]{27}",
        "DingTalk Secret": r"SEC[0-9a-f]{64}",
        "ServerChan Key": r"SCT\d{4,}T[A-Za-z0-9]{20,}",
        "AWS Access Key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}|ABSK[\w+/]{60,}=*",
        "Azure Client Secret": r"[\w~.-]{3}\dQ~[\w~.-]{30,}",
        "Azure Key": r"[A-Za-z0-9]{52}JQQJ9[A-Za-z0-9]{20,}",
        "Google Key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}|1//0[\w-]{30,}",
        "GitHub Token": r"gh[pousr]_\w{20,}|github_pat_\w{30,}",
        "GitLab Token": r"(?:gl(?:pat|dt|ft|rt|cbt|imt|ptt|oas|soat|agent)-|GR1348941)[\w-]{18,}"
        r"(?:\.\w{2}\.\w{9})?",
        "Slack Token": r"(?:xox[a-z]|xapp)-[\w-]{16,}",
        "Stripe Key": r"[sr]k_(?:live|test|prod)_\w{16,}|whsec_[\w+/]{20,}=*",
        "SendGrid Key": r"SG\.[\w-]{16,}\.[\w-]{16,}",
        "Twilio Key": r"SK[0-9a-f]{32}",
        "Mailchimp Key": r"[0-9a-f]{32}-us\d{1,2}",
        "Mailgun Key": r"key-[0-9a-z]{32}(?!\w)",
        "Telegram Bot Token": r"(?:(?<=bot)|(?<!\d))\d{8,10}:AA[\w-]{30,}|\d{8,10}:[\w-]{35}(?![\w-])",
        "Discord Bot Token": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
        "JSON Web Token": r"eyJ[\w-]{8,4096}+\.[\w-]{2,}(?:\.[\w-]+){0,3}",
        "npm Token": r"npm_[A-Za-z0-9]{30,}",
        "PyPI Token": r"pypi-Ag[\w-]{30,}",
        "Hugging Face Token": r"(?:hf|api_org)_[A-Za-z0-9]{30,}",
        "Groq Key": r"gsk_[A-Za-z0-9]{20,}",
        "xAI Key": r"xai-[A-Za-z0-9]{20,}",
        "Vault Token": r"hv[sbr]\.[\w-]{20,}",
        "Terraform Token": r"[A-Za-z0-9]{14}\.atlasv1\.[\w-]{30,}",
        "Artifactory Token": r"(?:AKCp|cmVmdGtu|AP[\dA-F](?=[A-Za-z]*\d))[A-Za-z0-9]{20,}",
        "Age Secret Key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
        "Access Token": r"(?:dapi|ATATT|ATBB|EAAA|sntry[su]_|dp\.(?:pt|st|sa|ct)\.|sl\.(?=[\w-]{99}))"
        r"[\w.=-]{28,}|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}"
        r"|(?:pplx|nvapi|tvly|csk|fc|pa|tskey|PMAK|NRAK|xkeysib|sq0atp|sq0csp|pul|CFPAT)-[\w-]{26,}"
        r"|(?:r8|fw|sk|pat|jina|pcsk|lsv2|do[por]_v1|shp(?:at|ss|ca|pa)|dckr_[po]at|lin_api|ntn|secret"
        r"|glsa|glc|sbp|sb_secret|nfp|figd|rubygems|pscale_[a-z]{2,5}|sq[apu]|rnd|tgp_v1|vc[pk]|fo1"
        r"|cf[ua]t|pnu|rpa|wandb_v1|phx)_[\w-]{26,}=*|re_[A-Za-z0-9]{8}_[A-Za-z0-9]{20,}",
    }
)
_KINDS = list(_FORMATS)
_KEY = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=/bot)|(?<=%3D)|(?<=%20))(?:{})".format(
        "|".join(f"({pattern})" for pattern in _FORMATS.values())
    ),
    re.ASCII,
)
_PLACEHOLDER = re.compile(r"x{6}|EXAMPLE|your|0{16}", re.IGNORECASE)
_ALWAYS_RANDOM = ("AKIA", "ASIA", "LTAI", "AKID", "AIza", "eyJ")


def find_vendor_keys(word: str) -> Iterator[Finding]:
    """Yield the keys in `word`, a run of characters without whitespace."""
    for match in _KEY.finditer(word):
        value = match[0].rstrip(".")
        if _PLACEHOLDER.search(value[:60]) or not match.lastindex:
            continue
        if (value.startswith(_ALWAYS_RANDOM) and re.search(r"\d", value)) or is_random(value[3:]):
            kind = _KINDS[match.lastindex - 1]
            yield Finding(kind, match.start(), match.start() + len(value), value)
