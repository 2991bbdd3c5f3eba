import os
import shutil

from selenium import webdriver


def chromium():
    """One that can reach loopback and nothing else."""
    options = webdriver.ChromeOptions()
    flags = "headless disable-gpu disable-quic disable-background-networking disable-component-update disable-sync"
    no_hosts = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in [*flags.split(), no_hosts, *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
