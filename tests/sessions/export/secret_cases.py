"""Development cases for the secret finder. All keys are invented, and built by concatenation."""

from base64 import b64encode

HEX = "9f8e7d6c5b4a3210" * 2
MIXED = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL" * 6
UPPER = "Q3EGRTYUIOPASDF7"
UUID = "3f2b8c1e-7a4d-4e9b-b6c2-5d1f0a9e8c7b"
DEEPSEEK_KEY = "sk-" + HEX
JWT = f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.{MIXED[:43]}"
KEY_LINES = [MIXED[:64], MIXED[5:69], "c2hvcnQ="]
PEM_LINES = ["-----BEGIN RSA PRIVATE" + " KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"]
PEM = "\n".join(PEM_LINES)


def encode_base64(text):
    return b64encode(text.encode()).decode()


def parse_templates(text):
    """Return one template for each line. `␤` is a line break, and `§` is the secret."""
    return [line.replace("␤", "\n") for line in text.strip().split("\n")]


# Each of these identifies any password, even an ordinary word.
PASSWORD_TEMPLATES = parse_templates(r"""
SMTP_PASSWORD=§
export PGPASSWORD=§␤psql -h db
12: DB_PASS=§␤13: DB_PORT=5432
     4→MYSQL_ROOT_PASSWORD=§
+REDIS_PASSWORD=§ # cache
.env:3:ADMIN_PWD=§
docker run -e MYSQL_ROOT_PASSWORD=§ -d image
environment:␤  - DB_PASSWORD=§␤  - TZ=UTC
db:␤  password: §␤  port: 1
  POSTGRES_PASSWORD: "§"
[database]␤password = §␤port = 1
spring.datasource.password=§
password = "§"
{"db_password": "§", "port": 1}
{'passwd': '§'}
<password>§</password>
<add key="SmtpPassword" value="§" />
<property name="connection.password">§</property>
<Resource username="app" password="§"/>
<key>Password</key>␤<string>§</string>
- name: DB_PASSWORD␤  value: "§"
{"name": "DB_PASSWORD", "value": "§"}
password: |␤  §␤next: 1
Server=db;Uid=sa;Pwd=§;Encrypt=true
Data Source=.;User ID=sa;Password=§
jdbc:mysql://db/app?user=app&password=§&useSSL=false
host=db user=app password=§ dbname=app
mysql://app:§@db/app
redis://:§@cache:6379/0
app:§@tcp(127.0.0.1:3306)/app
tool --password § --verbose
tool --db-password=§
tool -Password '§'
keytool -list -storepass §
setx DB_PASSWORD "§"
set DB_PASSWORD=§
set "DB_PASSWORD=§"
$env:DB_PASSWORD = "§"
[Environment]::SetEnvironmentVariable("DB_PASSWORD", "§", "User")
$p = ConvertTo-SecureString "§" -AsPlainText -Force
ENV DB_PASSWORD §
mysql -u app -p§ shop
mysqldump -h db -uapp -p'§' shop > a.sql
sshpass -p '§' ssh app@host
redis-cli -h cache -a § ping
sqlcmd -S db -U sa -P "§"
mongosh -u app -p §
docker login -u app -p § registry.test
echo "§" | sudo -S apt update
echo '§' | docker login -u app --password-stdin
echo 'app:§' | chpasswd
curl -u app:§ https://api.test
net use Z: \\files\share /user:app §
htpasswd -bc .htpasswd app §
openssl pkcs12 -export -passout pass:§
requirepass §
CREATE USER 'app'@'%' IDENTIFIED BY '§';
ALTER ROLE app WITH LOGIN PASSWORD '§';
machine git.test login app password §
db:5432:app:app:§
private static final String DB_PASSWORD = "§";
password := "§"
const PASSWORD: &str = "§";
db_password: str = "§"
#define WIFI_PASS "§"
char password[] = "§";
define('DB_PASSWORD', '§');
'password' => '§',
config["password"] = "§"
connect(host="db", password="§")
source.setPassword("§");
props.put("password", "§");
os.getenv("DB_PASSWORD", "§")
process.env.DB_PASSWORD || '§'
DB_PASSWORD: ${DB_PASSWORD:-§}
password: ${DB_PASSWORD:§}
requests.get(url, auth=("app", "§"))
DriverManager.getConnection(url, "app", "§");
server.login("app@mail.test", "§")
数据库密码：§
密码: §␤端口: 22
The password is "§".
""")
# These identify only a value that is not an ordinary word.
PROSE_TEMPLATES = parse_templates(r"""
The password is §.
my wifi password is §, can you add it?
The password for the staging database is § and the user is app
I changed the password to § yesterday
log in with user app and password § please
Use § as the password
login with admin / § and look
**Password:** `§`
- **Password**: §
| password | § |
| user | password |␤|---|---|␤| app | § |
user,password␤app,§␤
数据库密码是§，帮我连一下
服务器 root 密码为 §。
把密码改成 § 然后重启
账号 admin 密码 § 登录不上
测试账号：admin / §
邮箱授权码：§
口令「§」
user: app, password: §, port: 22
net user app § /add
if (password == "§") {
""")
TOKEN_TEMPLATES = parse_templates(r"""
OPENAI_KEY=§
API_KEY_OPENAI=§
export CITED_MCP_TOKEN=§␤ls
API 密钥: §
我的 key 是 §，请保存
高德的key：§
令牌为§
here is my API key: §
Here's the token:␤␤§␤
use the api key § for now
setx API_KEY "§"
aws configure set aws_secret_access_key §
aws_secret_access_key = §
//registry.test/:_authToken=§
curl -H "Authorization: Bearer §" localhost
curl -H 'X-Api-Key: §' localhost
Authorization: token §
Authorization: §
PRIVATE-TOKEN: §
Ocp-Apim-Subscription-Key: §
Cookie: theme=dark; remember_me=§; lang=en
Set-Cookie: JSESSIONID=§; Path=/
https://maps.test/geo?key=§&city=1
https://robot.test/send?access_token=§
https://open.feishu.cn/open-apis/bot/v2/hook/§
https://§@errors.test/42
AccountName=app;AccountKey=§;EndpointSuffix=test
{"appSecret":"§"}
accessKeySecret: §
SK: §
secret_key_base: §
const apiKey =␤  "§";
client = Client(api_key="§")
var jwtKey = []byte("§")
headers.set("x-api-key", "§")
tool login --token §
<apiKey>§</apiKey>
""")
VENDOR_KEYS = [
    *(prefix + MIXED[:36] for prefix in ("npm_", "gsk_", "xai-", "ghp_", "hf_", "glpat-", "AKID")),
    *(prefix + MIXED[:40] for prefix in ("sk_live_", "sk-ant-api03-", "AKLT", "AIza", "pplx-")),
    *(prefix + HEX for prefix in ("sk-", "shpat_", "dapi", "SK", "sk-or-v1-")),
    "LTAI" + "5t" + MIXED[:18],
    "AKIA" + UPPER,
    "xoxb-" + "1234567890-1234567890-" + MIXED[:24],
    "bce-v3/ALTAK-" + MIXED[:21] + "/" + HEX,
    HEX + "." + MIXED[:16],
    "ms-" + UUID,
    "7123456789:" + "AA" + MIXED[:33],
    "SG." + MIXED[:22] + "." + MIXED[:43],
    JWT,
]
SECRET_CASES = [
    *(
        (template, value)
        for template in PASSWORD_TEMPLATES
        for value in ("Hx7kP2mQ9z", "Tr0ub4dor$3xyz", "correcthorseBattery", "sunshine", "Ad@2024!")
    ),
    *(
        (template, value)
        for template in PROSE_TEMPLATES
        for value in ("Hx7kP2mQ9z", "Zx9&kLm2pQ", "Admin@123", "hunter22", "123456")
    ),
    *((template, value) for template in TOKEN_TEMPLATES for value in (HEX, MIXED[:40], UUID)),
    *((template, key) for template in ("§", "试试§，好吗", "a\n§\nb") for key in VENDOR_KEYS),
    ("REDIS_PASSWORD=§", "Zx9&kLm2pQ"),
    ("DB_PASSWORD=§", "p@ss;w0rd(x)#1"),
    ("DB_PASSWORD=§", "$uperS3cret"),
    ("DB_PASSWORD=§", "supersecretpassword"),
    ("DB_PASSWORD=§", "root"),
    ("password: §", "Summer2024!"),
    ("password: §", "my.pass.2024"),
    ("PASSPHRASE=§", "correct horse battery staple"),
    ("wifi:\n  password: §\n", "purple monkey dishwasher"),
    ('password = "§"', "blue river under seven moons"),
    ('EMAIL_HOST_PASSWORD = "§"', "qwhd kzpt mvbx rjlc"),
    ("SECRET_KEY = '§'", "django-insecure-x7(k2!v$9q#m@4z&w8^p1)r5*t=y3_b6+n0%c"),
    ("JWT_SECRET=§", "mysupersecretkey"),
    ("session({ secret: '§' })", "keyboard cat"),
    ("邮箱授权码是§", "qwhdkzptmvbxrjlc"),
    ("postgres://app:§@db/app", "p%40ss#w0rd"),
    ("postgres://postgres:§@db/postgres", "postgres"),
    ("Authorization: Bearer §", MIXED * 9),
    ("Authorization: Basic §", encode_base64("app:hunter")),
    ('{"auths": {"r.test": {"auth": "§"}}}', encode_base64("app:Hx7kP2mQ9z")),
    ("data:\n  password: §", encode_base64("postgres")),
    ("echo § | base64 -d", encode_base64("DB_PASSWORD=Hx7kP2mQ9z\n")),
    ("blob: §", encode_base64(PEM)),
    ("https://hooks.slack.com/services/§", "T0A1B2C3/B0A1B2C3/" + MIXED[:24]),
    ("https://blob.test/a?sv=2024&sig=§&se=1", MIXED[:40] + "%3D"),
    ("cat id_rsa\n§\n$", PEM),
    ("§", "\n".join(PEM_LINES[:-2])),
    ("1: §", "\n".join(f"{index}: {line}" for index, line in enumerate(PEM_LINES, 1))[3:]),
    ("1: §", "\n".join(f"{index}: {line}" for index, line in enumerate(PEM_LINES[:-1], 1))[3:]),
    ("7: §", f"{KEY_LINES[0]}\n8: {KEY_LINES[1]}\n9: c2hvcnQ=\n10: {PEM_LINES[-1]}"),
    ("应用私钥 §", "MIIEvQ" + "IBADANBg" + MIXED * 3),
]
LOOK_ALIKES = [
    *parse_templates(r"""
function sign(token: Uint8Array, secret: Base64String) {
  password: string;
  password?: string
    password: SecretStr
    api_key: Optional[str] = None
    password: Mapped[str] = mapped_column(String(128))
pub password: Option<String>,
Password string `json:"password" binding:"required"`
public string Password { get; set; }
password VARCHAR(255) NOT NULL,
password = models.CharField(max_length=128)
api_key = os.environ["DEEPSEEK_API_KEY"]
API_KEY_NAME = "DEEPSEEK_API_KEY"
password = form.cleaned_data["password1"]
password = self.password1
self.password = password
    password = getpass.getpass("Password: ")
pw = input("Password: ") + other("x")
connect(user=user, password=db_password)
    password=args.password,
  password: hashedPassword,
const token = await fetchToken();
const { password, token } = req.body;
apiKey: process.env.OPENAI_API_KEY,
token = tokens[index + 1]
secret = base64.b64decode(value)
if password == confirmation:
fields = ["username", "password", "email"]
data.get("password", "")
<input type="password" name="password" autocomplete="current-password">
<label for="password">Password</label>
type={visible ? "password" : "text"}
<li key={item.id}>
api_key: "your-key-here"
API_KEY=<your-api-key>
API_KEY=YOUR_API_KEY
DB_PASSWORD=changeme
DB_PASSWORD=␤DB_HOST=localhost
password:␤  type: string
password: "${DB_PASSWORD}"
password: ${{ secrets.DB_PASSWORD }}
password: "{{ vault_password }}"
PASSWORD=$(cat /run/secrets/db)
set PASSWORD=%DB_PASSWORD%
tool --password $password
tool -Password $env:DB_PASSWORD
tool --password PASSWORD
  --password TEXT  The password to use
Use the --password option to sign in.
docker login --password-stdin -u app
mysql -u root -p shop
docker run --name mysql -p 3306:3306 mysql:8
docker run mongo -p 27017:27017
mkdir -p build && ssh -p 2222 host
password: ********
Authorization: Bearer $TOKEN, or bearer authentication
Authorization: Bearer <token>
headers = {"Authorization": f"Bearer {api_key}"}
WWW-Authenticate: Basic realm="app"
postgres://user:password@localhost/db
postgres://app:${PASSWORD}@db/app
f"mysql://{user}:{password}@{host}/app"
http://localhost:3000/@vite/client
ssh://git@host.test:22/a/b.git
max_tokens=128000 prompt_tokens: 123456 token_count = 987654
eos_token = "<|endoftext|>"
token_type: "Bearer"
tokenizer = "bert-base-uncased"
sk-learn-compatible-estimator-classes
npm_config_registry npm_package_version hf_hub_download
PWD=/home/ada/project2
PWD=C:\Users\ada
/etc/passwd: No such file
PASSWORD_FILE=/run/secrets/db_password
private_key: ./certs/server2.pem
token_url = "https://login.test/oauth2/token"
PASSWORD_MIN_LENGTH=12
password_hash = "$2b$12$aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL"
secretName: tls-certificate-2024
key: app.kubernetes.io/name
cache_key = "user:12345:profile"
credentials: "same-origin"
PasswordAuthentication no
PASS src/app.test.ts
tests/test_password.py::test_reset PASSED
"password": "请输入您的登录密码"
"password": "Password"
"password": "Enter your password"
"forgotPassword": "Forgot password?"
    password: The password of the user.
    password: plain text to be hashed
The password is incorrect.
The password is hashed with argon2id before it is stored.
The token is valid for 3600 seconds.
password authentication failed for user "postgres"
Access denied for user 'root'@'localhost' (using password: YES)
密码长度至少8位，密码为空时报错
密码使用 bcrypt 加密，密钥为 AES-256 格式
密码是 SHA256 哈希后的值
把密钥放到 DEEPSEEK_API_KEY 环境变量里
密码：必填
| password | string | required |
if line == "-----BEGIN PUBLIC KEY-----": read()
"""),
    'if line == "-----BEGIN PRIVATE' + ' KEY-----": read()',
    "DEEPSEEK_API_KEY=sk-" + "x" * 32,
    "AKIA" + "IOSFODNN7EXAMPLE",
    f"commit {HEX}9f8e7d6c task-{HEX}",
    f'"integrity": "sha512-{MIXED[:86]}=="',
    f'{{"request_id": "{UUID}", "session_id": "{UUID}"}}',
    f"Idempotency-Key: {UUID}",
    f'public_key = "{MIXED[:44]}"',
    f'"nextPageToken": "{MIXED[:30]}"',
    f"client_id={HEX}",
    f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5{MIXED[:48]} ada@host",
    f'"id": "call_{MIXED[:24]}"',
    encode_base64("An ordinary sentence with no credentials in it."),
]
