"""The console's names for things, in Japanese and English. Sentences stand in the templates."""

Names = dict[str, tuple[str, str]]

QUEUES: Names = {
    "review": ("要確認", "Needs review"),
    "hidden": ("自動で非表示", "Automatically hidden"),
    "reported": ("通報", "Reported"),
    "appeal": ("異議申立て", "Appeals"),
    "escalated": ("エスカレーション", "Escalated"),
    "audit": ("抜き取り監査", "Audit sample"),
    "second": ("再レビュー", "Second review"),
    "learning": ("モデルからの質問", "The model's questions"),
}
REASONS: Names = {
    "toxicity": ("攻撃的", "Abuse"),
    "insult": ("誹謗中傷", "Insult"),
    "violence": ("脅迫", "Violence"),
    "sexual": ("わいせつ", "Sexual"),
    "hate": ("差別", "Hate"),
    "profanity": ("下品", "Profanity"),
    "off_topic": ("記事と無関係", "Off topic"),
    "block_phrase": ("禁止語句", "Block phrase"),
    "watch_term": ("監視語句", "Watch term"),
    "contact_details": ("連絡先", "Contact details"),
    "self_harm": ("自傷", "Self-harm"),
    "link_flood": ("リンク過多", "Link flood"),
    "spam": ("スパム", "Spam"),
    "rights": ("権利侵害", "Rights"),
    "other": ("その他", "Other"),
    "exempt": ("対象外の投稿者", "Exempt author"),
    "held": ("判定の引き継ぎ", "Held"),
    "section_held": ("コメント欄の保留", "Section held"),
    "braked": ("ブレーキ", "Braked"),
    "unscored": ("採点できず", "Unscored"),
}
ACTIONS: Names = {"allow": ("表示", "Allow"), "review": ("確認", "Review"), "hide": ("非表示", "Hide")}
SOURCES: Names = {"model": ("モデル", "model"), "rule": ("ルール", "rule"), "patrol": ("見回り", "patrol")}
ROLES: Names = {"reviewer": ("レビュアー", "Reviewer"), "lead": ("リード", "Lead"), "admin": ("管理者", "Admin")}
REQUESTS: Names = {
    "report": ("通報", "Report"),
    "rights": ("権利者の削除要請", "Rights-holder's request"),
    "appeal": ("異議申立て", "Appeal"),
    "dispute": ("再レビューと不一致", "Second review differs"),
    "escalation": ("エスカレーション", "Escalation"),
}
SECTIONS: Names = {"open": ("受付中", "Open"), "held": ("保留中", "Held"), "closed": ("閉鎖中", "Closed")}
FACTORS: Names = {
    "risk": ("炎上リスク", "Risk"),
    "deviation": ("逸脱性", "Deviation"),
    "expression": ("表現", "Expression"),
    "topicality": ("話題性", "Topicality"),
    "speed": ("伝播速度", "Speed"),
}
MEASURES: Names = {
    "scores": ("スコアの分布", "Scores"),
    "embedding": ("埋め込みの分布", "Embeddings"),
    "new_words": ("新しい語での見逃し", "Abuse in new words"),
    "reverted": ("自動非表示の解除率", "Hides reverted"),
    "missed": ("監査での見逃し", "Missed in the audit sample"),
}
CHECKS: Names = {
    "error": ("判定に対する誤差", "Error on verdicts"),
    "ranking": ("判定に対する平均適合率", "Average precision on verdicts"),
    "chance": ("判定との一致が偶然である確率", "p-value of its agreement with verdicts"),
    "verdict_false_alarms": ("判定に対する誤検知", "False alarms on verdicts"),
    "cases": ("基本ケースの誤り", "Regression cases wrong"),
    "false_alarms": ("基準データでの誤検知", "False alarms on the standard set"),
    "fine_hidden": ("基準データでの誤った非表示", "Wrong hides on the standard set"),
    "missed": ("基準データでの見逃し", "Misses on the standard set"),
}
CAUSES: Names = {
    "drift": ("ドリフト", "Drift"),
    "verdicts": ("新しい判定", "New verdicts"),
    "asked": ("手動", "Asked for"),
}
RUNS: Names = {
    "waiting": ("待機中", "Waiting"),
    "running": ("実行中", "Running"),
    "passed": ("ゲート合格", "Passed the gate"),
    "refused": ("ゲート不合格", "Refused by the gate"),
    "too_few": ("判定が不足", "Too few verdicts"),
    "failed": ("失敗", "Failed"),
}
ORIGINS: Names = {"import": ("ファイル", "File"), "edit": ("編集", "Edit"), "rollback": ("ロールバック", "Rollback")}
ACTS: Names = {
    "allow": ("表示と判定", "Allowed"),
    "hide": ("非表示と判定", "Hid"),
    "escalate": ("エスカレーション", "Escalated"),
    "second_opinion": ("再レビュー", "Second opinion"),
    "undo": ("取り消し", "Undid"),
    "policy_import": ("ポリシーを取り込み", "Imported a policy"),
    "policy_edit": ("ポリシーを公開", "Published a policy"),
    "policy_rollback": ("ポリシーを戻す", "Rolled a policy back"),
    "term_added": ("監視語句を追加", "Added a watch term"),
    "term_ended": ("監視語句を終了", "Ended a watch term"),
    "surge_started": ("サージを開始", "Started a surge"),
    "surge_ended": ("サージを終了", "Ended a surge"),
    "section_held": ("コメント欄を保留", "Held a section"),
    "section_closed": ("コメント欄を閉鎖", "Closed a section"),
    "section_open": ("コメント欄を再開", "Reopened a section"),
    "training_asked": ("再学習を開始", "Started a retraining"),
    "model_shadow": ("モデルをシャドー運用に", "Put a model in shadow"),
    "model_canary": ("モデルをカナリアに", "Made a model the canary"),
    "model_live": ("モデルを本番に", "Put a model live"),
    "model_withdrawn": ("候補を取り下げ", "Withdrew a candidate"),
    "model_rollback": ("モデルを戻す", "Rolled a model back"),
    "brake_raised": ("ブレーキが作動", "Applied the brake"),
    "brake_cleared": ("ブレーキを解除", "Released the brake"),
    "rejudged": ("再判定", "Rejudged"),
    "events_lost": ("未読のイベントが消失", "Found events lost to retention"),
    "reading_began": ("トピックの読み取りを開始", "Began to read the topics"),
    "exported": ("書き出し", "Exported"),
    "key_created": ("API キーを作成", "Created an API key"),
    "key_revoked": ("API キーを無効化", "Revoked an API key"),
    "comment_erased": ("コメントを消去", "Erased a comment"),
    "author_erased": ("投稿者を消去", "Erased an author"),
    "retention_set": ("保存期間を設定", "Set the retention"),
    "hold_placed": ("保全を開始", "Placed a legal hold"),
    "hold_read": ("保全した本文を閲覧", "Read a held text"),
    "hold_released": ("保全を解除", "Released a legal hold"),
    "role_granted": ("役割を付与", "Granted a role"),
    "role_removed": ("役割を解除", "Removed a role"),
    "account_reset": ("アカウントをリセット", "Reset an account"),
    "sessions_revoked": ("セッションを無効化", "Revoked sessions"),
    "signed_in": ("サインイン", "Signed in"),
    "signed_out": ("サインアウト", "Signed out"),
    "sign_in_failed": ("サインイン失敗", "Failed to sign in"),
    "password_changed": ("パスワードを変更", "Changed their password"),
}
