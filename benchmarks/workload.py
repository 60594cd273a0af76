"""The comments of `mimawari load`, on the site `news`."""

from mimawari.events.inbound import lead
from mimawari.operations import workload

ARTICLES = workload.articles("news")
LEADS = {each["article_id"]: lead(each["title"], each["body"]) for each in ARTICLES}


def comments(*arguments, **options):
    dated = {"created_at": "2027-01-02T09:00:00Z"}
    return (each | dated for each in workload.comments("news", *arguments, **options))
