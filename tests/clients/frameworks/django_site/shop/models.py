from django.db import models


class Effect(models.Model):
    what = models.TextField(primary_key=True)

    class Meta:
        db_table = "effects"
