"""When a reservation is needed: dates, cron schedules and iCalendar feeds."""
