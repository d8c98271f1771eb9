"""Logging in and out."""

from fastapi import APIRouter, Response

from fedfire.console.context import Context, redirect
from fedfire.console.sessions import TooManyAttempts

routes = APIRouter()


@routes.get("/login")
def login_page(context: Context) -> Response:
    return redirect("/") if context.request.state.session else context.page("login", complaint=None)


@routes.post("/login")
def log_in(context: Context) -> Response:
    request, guard = context.request, context.app.guard
    try:
        address = request.client.host if request.client else ""
        token = guard.session_store.log_in(address, context.form.get("password", ""))
    except TooManyAttempts as wait:
        page = context.page("login", 429, complaint=context.words("wait", seconds=wait.seconds))
        page.headers["Retry-After"] = str(wait.seconds)
        return page
    if not token:
        return context.page("login", 401, complaint=context.words("wrong password"))
    # Behind a proxy, only the browser knows that it speaks TLS.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response = redirect("/")
    response.set_cookie(guard.cookie, token, httponly=True, secure=secure)
    return response


@routes.post("/logout")
def log_out(context: Context) -> Response:
    guard = context.app.guard
    guard.session_store.log_out(context.request.cookies[guard.cookie])
    response = redirect("/login")
    response.delete_cookie(guard.cookie)
    return response
